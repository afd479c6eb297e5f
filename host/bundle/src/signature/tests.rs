use std::{fs, path::Path};

use rcgen::{KeyPair, SigningKey};
use serde_json::json;

use super::{
    key::{KeyError, parse},
    *,
};

const DIGEST: &str = "sha256:aa";

fn public(pair: &KeyPair) -> Vec<PublicKey> {
    parse(&pair.public_key_pem()).unwrap()
}

fn sign(pair: &KeyPair, message: &[u8]) -> String {
    BASE64_STANDARD.encode(pair.sign(message).unwrap())
}

fn payload(digest: &str) -> String {
    json!({"critical": {"type": SIMPLE_SIGNING_TYPE, "image": {"docker-manifest-digest": digest}}}).to_string()
}

fn simple_signing(pair: &KeyPair, payload: String) -> Signature {
    Signature::SimpleSigning { signature: sign(pair, payload.as_bytes()), payload }
}

fn statement(predicate_type: &str, hex: &str) -> String {
    json!({"predicateType": predicate_type, "subject": [{"digest": {"sha256": hex}}]}).to_string()
}

fn envelope(pair: &KeyPair, statement: &str) -> Value {
    let signature = sign(pair, &pre_authentication_encoding(statement.as_bytes()));
    let payload = BASE64_STANDARD.encode(statement);
    json!({"payloadType": STATEMENT_TYPE, "payload": payload, "signatures": [{"sig": signature}]})
}

fn bundle(envelope: Value) -> Signature {
    Signature::Bundle(json!({"dsseEnvelope": envelope}).to_string())
}

#[test]
fn a_signature_in_either_format_needs_the_digest_and_one_of_the_keys() {
    let (ours, other) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    for signature in [simple_signing(&ours, payload(DIGEST)), bundle(envelope(&ours, &statement(PREDICATE_TYPE, "aa")))]
    {
        assert_eq!(signature.verify(DIGEST, &[public(&other), public(&ours)].concat()), Ok(()));
        assert_eq!(signature.verify(DIGEST, &public(&other)), Err(Rejection::OtherKey));
        assert_eq!(signature.verify(DIGEST, &[]), Err(Rejection::OtherKey));
        assert_eq!(signature.verify("sha256:bb", &public(&ours)), Err(Rejection::OtherDigest));
    }
}

#[test]
fn nothing_else_that_the_key_has_signed_counts() {
    let pair = KeyPair::generate().unwrap();
    let no_subject = json!({"predicateType": PREDICATE_TYPE, "subject": []}).to_string();
    for (signature, rejection) in [
        (bundle(envelope(&pair, &statement("https://slsa.dev/provenance/v1", "aa"))), Rejection::Attestation),
        (bundle(envelope(&pair, &no_subject)), Rejection::OtherDigest),
        (simple_signing(&pair, payload(DIGEST).replace(SIMPLE_SIGNING_TYPE, "other")), Rejection::Malformed),
        (simple_signing(&pair, statement(PREDICATE_TYPE, "aa")), Rejection::Malformed),
        (simple_signing(&pair, "a file".into()), Rejection::Malformed),
    ] {
        assert_eq!(signature.verify(DIGEST, &public(&pair)), Err(rejection), "{signature:?}");
    }
}

#[test]
fn an_edited_envelope_is_rejected() {
    let pair = KeyPair::generate().unwrap();
    let wanted = BASE64_STANDARD.encode(statement(PREDICATE_TYPE, "aa"));
    for (field, value, rejection) in [
        ("payload", json!(wanted), Rejection::OtherKey),
        ("payload", json!("?"), Rejection::Malformed),
        ("payloadType", json!("text/plain"), Rejection::Malformed),
        ("signatures", json!([]), Rejection::Malformed),
        ("signatures", json!([{"sig": ""}]), Rejection::OtherKey),
    ] {
        let mut envelope = envelope(&pair, &statement(PREDICATE_TYPE, "bb"));
        envelope[field] = value;
        assert_eq!(bundle(envelope).verify(DIGEST, &public(&pair)), Err(rejection), "{field}");
    }
    for text in ["", "[]", r#"{"messageSignature": {}}"#] {
        assert_eq!(Signature::Bundle(text.into()).verify(DIGEST, &public(&pair)), Err(Rejection::Malformed));
    }
}

/// ring cannot make an RSA key, so this one, and its signature by cosign 3.0.4, are kept.
#[test]
fn cosigns_signature_with_an_rsa_key_is_verified() {
    let keys = parse(include_str!("testdata/rsa-2048.pub")).unwrap();
    let signature = Signature::Bundle(include_str!("testdata/rsa-2048.sigstore.json").into());
    let digest = "sha256:c46906f0b5163c4f5ddd18d0c4683632a63896e5a1f7c9dbf74d42fe9084952d";
    assert_eq!(signature.verify(digest, &keys), Ok(()));
}

fn read(content: impl AsRef<[u8]>) -> Result<Vec<PublicKey>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    read_public_keys(file.path()).map_err(|error| error.to_string())
}

#[test]
fn a_key_file_is_read_however_it_was_saved() {
    let pair = KeyPair::generate().unwrap();
    let pem = pair.public_key_pem();
    let windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let indented = format!("# The release key\n  {}", pem.replace('\n', " \n  "));
    for content in [windows.as_bytes(), &utf16, indented.as_bytes(), pem.trim_end().as_bytes()] {
        assert_eq!(read(content), Ok(public(&pair)));
    }
    assert_eq!(read(windows.repeat(2)).unwrap().len(), 2);
}

#[test]
fn anything_but_supported_public_keys_is_an_error() {
    let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let pem = pair.public_key_pem();
    let certificate = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert.pem();
    for (text, error) in [
        (String::new(), KeyError::Missing),
        (pem.clone() + &pair.serialize_pem(), KeyError::Private),
        (certificate, KeyError::OtherBlock),
        (pem[..80].to_owned(), KeyError::Damaged),
        (pem.replace("MFkw", ""), KeyError::Damaged),
        (pem.trim_end().repeat(2), KeyError::Damaged),
        (include_str!("testdata/p521.pub").into(), KeyError::Unsupported),
        (include_str!("testdata/rsa-1024.pub").into(), KeyError::Unsupported),
    ] {
        assert_eq!(parse(&text), Err(error));
    }
}

#[test]
fn a_private_key_is_never_quoted() {
    let private = KeyPair::generate().unwrap().serialize_pem();
    let given_as_name = read_public_keys(Path::new(&private)).unwrap_err().to_string();
    for (error, cause) in [(read(&private).unwrap_err(), "is a private key"), (given_as_name, "not the key itself")] {
        assert!(error.contains(cause) && !private.lines().any(|line| error.contains(line)), "{error}");
    }
}
