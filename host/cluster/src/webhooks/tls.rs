//! The TLS settings of the webhook server.

use std::{fmt, sync::Arc};

use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms, ring},
    pki_types::{CertificateDer, UnixTime},
    server::{
        ClientHello, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use super::Webhooks;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub fn acceptor(webhooks: &Arc<Webhooks>) -> TlsAcceptor {
    let provider = provider();
    let verifier = OnlyProofOfKey(provider.signature_verification_algorithms);
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_client_cert_verifier(Arc::new(verifier))
        .with_cert_resolver(Arc::new(CurrentLeaf(webhooks.clone())));
    TlsAcceptor::from(Arc::new(config))
}

struct CurrentLeaf(Arc<Webhooks>);

impl ResolvesServerCert for CurrentLeaf {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.identity.borrow().as_ref().ok()?.leaf.clone())
    }
}

impl fmt::Debug for CurrentLeaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CurrentLeaf")
    }
}

/// Checks that a client which shows a certificate has its key, and not who signed it.
///
/// With a review, the API server may show any certificate or none. Where the signer matters, `front_proxy.rs` checks it
/// for each request, so that a connection does not outlive a change of the cluster's authority.
#[derive(Debug)]
struct OnlyProofOfKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for OnlyProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
