//! The certificate authority of a throwaway control plane, and the certificates that it issues.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig, crypto::CryptoProvider, pki_types::PrivateKeyDer,
    server::WebPkiClientVerifier,
};

use crate::Error;

/// A certificate authority whose key never leaves this process.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key.
pub struct Identity {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

/// The API server checks a client's certificate for every request. That is many times slower with rcgen's default of
/// P-384 than with the keys that clusters usually have.
pub(crate) fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

impl Authority {
    pub fn new(name: &str) -> Result<Self, Error> {
        let mut params = certificate_params(name, &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a client certificate. Kubernetes takes its common name as the user's name and its organization as the
    /// user's group. The group `system:masters` may do anything.
    pub fn user(&self, name: &str, group: Option<&str>) -> Result<Identity, Error> {
        let mut params = certificate_params(name, &[])?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// Issues a server certificate for these host names or IP addresses.
    pub fn server(&self, hosts: &[&str]) -> Result<Identity, Error> {
        self.issue(certificate_params("server", hosts)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// TLS settings for a client that authenticates as `user` and trusts only this authority.
    pub fn client_tls(&self, user: &Identity) -> Result<Arc<ClientConfig>, Error> {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(self.roots()?);
        Ok(builder.with_client_auth_cert(vec![user.certificate.der().clone()], user.key_der())?.into())
    }

    /// TLS settings for a server that presents `server`, and accepts only clients with a certificate from this authority.
    pub fn mutual_tls(&self, server: &Identity) -> Result<Arc<ServerConfig>, Error> {
        let clients = WebPkiClientVerifier::builder_with_provider(self.roots()?.into(), provider()).build();
        let clients = clients.expect("there is a root, and no revocation list");
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions()?.with_client_cert_verifier(clients);
        Ok(builder.with_single_cert(vec![server.certificate.der().clone()], server.key_der())?.into())
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone())?;
        Ok(roots)
    }

    fn issue(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Result<Identity, Error> {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Identity { certificate: params.signed_by(&key, &self.0)?, key })
    }
}

impl Identity {
    /// The certificate followed by the key. Kubernetes accepts this as a certificate file and as a key file.
    pub fn pem(&self) -> String {
        self.certificate_pem() + &self.key_pem()
    }

    pub fn certificate_pem(&self) -> String {
        self.certificate.pem()
    }

    pub fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }

    /// TLS settings for a server that presents this certificate.
    pub fn server_tls(&self) -> Result<Arc<ServerConfig>, Error> {
        let builder = ServerConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(builder.with_single_cert(vec![self.certificate.der().clone()], self.key_der())?.into())
    }

    fn key_der(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::Pkcs8(self.key.serialize_der().into())
    }
}

fn certificate_params(name: &str, hosts: &[&str]) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
