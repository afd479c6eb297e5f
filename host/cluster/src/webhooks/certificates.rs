//! Makes the host's certificate authority (CA), the CA that follows it, and each replica's own certificate.
//!
//! The replicas and the API server each learn of a new CA at their own pace, so both orders must work. The old CA signs
//! the new one's key, for an API server that knows only the old. The registrations keep the old CA for a while, for a
//! replica that knows only the old.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde::{Deserialize, Serialize};

use super::tls::provider;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const AUTHORITY_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 730);
const AUTHORITY_RENEWED_AFTER: SignedDuration = SignedDuration::from_hours(24 * 365);
const PREVIOUS_TRUSTED_FOR: SignedDuration = SignedDuration::from_mins(10);
const LEAF_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 30);
pub const LEAF_RENEWED_AFTER: SignedDuration = DAY;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The fields are stored as the keys of a Secret, so they cannot be renamed. Certificates and the key are PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    #[serde(rename = "ca.crt")]
    certificate: String,
    #[serde(rename = "ca.key")]
    key: String,
    /// In Unix seconds.
    created: String,
    #[serde(rename = "previous.crt", default)]
    previous: String,
    /// The same name and key as `certificate`, signed by `previous`.
    #[serde(rename = "cross-signed.crt", default)]
    cross_signed: String,
}

impl Authority {
    pub fn new(previous: Option<&Self>, now: Timestamp) -> Result<Self, Error> {
        let name = format!("wasmcontroller CA {:016x}", rand::random::<u64>());
        let mut params = params(&name, Vec::new(), now, AUTHORITY_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let cross_signed = match previous {
            Some(previous) => params.signed_by(&key, &previous.issuer()?)?.pem(),
            None => String::new(),
        };
        Ok(Self {
            certificate: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
            created: now.as_second().to_string(),
            previous: previous.map(|previous| previous.certificate.clone()).unwrap_or_default(),
            cross_signed,
        })
    }

    pub fn is_due_for_renewal(&self, now: Timestamp) -> bool {
        self.age(now) >= AUTHORITY_RENEWED_AFTER
    }

    /// What the API server should trust.
    pub fn bundle(&self, now: Timestamp) -> String {
        let previous = if self.age(now) < PREVIOUS_TRUSTED_FOR { self.previous.as_str() } else { "" };
        format!("{}{previous}", self.certificate)
    }

    /// A server certificate for `names`, with a key that never leaves this process.
    pub fn mint_leaf(&self, names: Vec<String>, now: Timestamp) -> Result<Arc<CertifiedKey>, Error> {
        let mut params = params("wasmcontroller", names, now, LEAF_LIFETIME)?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let mut chain = vec![params.signed_by(&key, &self.issuer()?)?.der().clone()];
        for certificate in CertificateDer::pem_slice_iter(self.cross_signed.as_bytes()) {
            chain.push(certificate?);
        }
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        Ok(Arc::new(CertifiedKey::from_der(chain, key.into(), &provider())?))
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, Error> {
        Ok(Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?)
    }

    fn age(&self, now: Timestamp) -> SignedDuration {
        SignedDuration::from_secs(now.as_second().saturating_sub(self.created.parse().unwrap_or_default()))
    }
}

/// It is valid from the day before, because the API server's clock may be behind.
fn params(
    name: &str,
    hosts: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams, Error> {
    let midnight_before = |time: Timestamp| {
        let date = time.to_zoned_datetime(TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    let mut params = CertificateParams::new(hosts)?;
    params.not_before = midnight_before(now - DAY);
    params.not_after = midnight_before(now + lifetime);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        pki_types::UnixTime,
    };

    use super::*;

    fn is_trusted(bundle: &str, issuer: &Authority, now: Timestamp) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).map(Result::unwrap));
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        let chain = issuer.mint_leaf(vec!["host.svc".into()], now).unwrap().cert.clone();
        let time = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        verifier
            .build()
            .unwrap()
            .verify_server_cert(&chain[0], &chain[1..], &"host.svc".try_into().unwrap(), &[], time)
            .is_ok()
    }

    #[test]
    fn a_renewal_works_whichever_side_learns_of_it_first() {
        let start: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let old = Authority::new(None, start).unwrap();
        let now = start + AUTHORITY_RENEWED_AFTER;
        assert_eq!([now - DAY, now].map(|time| old.is_due_for_renewal(time)), [false, true]);

        let new = Authority::new(Some(&old), now).unwrap();
        assert!(is_trusted(&old.bundle(now), &new, now));
        assert!(is_trusted(&new.bundle(now), &old, now));

        let later = now + PREVIOUS_TRUSTED_FOR;
        assert!(!is_trusted(&new.bundle(later), &old, later));
        let after_old_expired = start + AUTHORITY_LIFETIME + DAY;
        assert!(is_trusted(&new.bundle(after_old_expired), &new, after_old_expired));
    }
}
