//! The hooks that answer the API server: `validate` and `mutate`, `convert` and `query`.

mod admission;
mod api;
mod availability;
mod conversion;

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use wasmcontroller_control_plane::Identity;
use wasmcontroller_tests::*;

use crate::{
    host::{NO_WRITES, uid},
    preview::run,
};

const VALIDATING: Kind = Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const MUTATING: Kind = Kind::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
const CONFIGURATION: &str = "wasmcontroller.$HOST_NAMESPACE";

/// Refuses an even size.
const VALIDATE: &str = "export const validate = ({object}) =>
    ({errors: object.spec?.size % 2 === 0 ? [{field: 'spec.size', message: 'must be odd'}] : []});";

fn widget_webhooks(rest_of_rule: &str, hooks: &str) -> Files {
    [("rule.yaml", crate::host::widget_rule(rest_of_rule)), ("hook.js", hooks.to_owned())].into()
}

fn sized(name: &str, size: u32) -> Value {
    WIDGET.object(name, json!({"spec": {"size": size}}))
}

/// Starts one host that answers the API server, and waits until the rule runs.
fn serve(test: &Test, files: Files) -> (Host, Balancer) {
    test.rule().put(files);
    let balancer = Balancer::start();
    let host = test.host().args(balancer.flags()).args(["--allow-api"]).start();
    balancer.send_to(&[&host]);
    test.rule().wait_for("Running");
    (host, balancer)
}

/// The API server follows a registration a moment after it is written.
#[track_caller]
fn wait_for_answer(api: &Api, object: &Value, code: u16) -> Value {
    api.eventually(&format!("a create to get {code}"), || api.dry_run_create(object), |reply| reply.code == code).body
}

fn authority(test: &Test) -> Ref {
    SECRET.named("wasmcontroller-ca").in_namespace(&test.host_namespace)
}

/// Sends `head`, which ends before the last header, and `body` straight to the host. Returns the whole reply.
fn ask_directly(test: &Test, host: &Host, identity: Option<&Identity>, head: &str, body: &str) -> String {
    let pem = BASE64_STANDARD.decode(test.get(authority(test))["data"]["ca.crt"].as_str().unwrap()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&pem).unwrap()).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = match identity.map(Identity::pem) {
        Some(pem) => {
            let chain = vec![CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()];
            builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    let address = host.webhook_address();
    let connection = ClientConnection::new(config.into(), address.ip().into()).unwrap();
    let mut stream = StreamOwned::new(connection, TcpStream::connect(address).unwrap());
    write!(stream, "{}\r\nHost: host\r\nConnection: close\r\n\r\n{body}", test.expand(head)).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

/// As the administrator. Returns whether it succeeded, and all that it printed.
fn kubectl(test: &Test, args: &str) -> (bool, String) {
    let mut command = test.control_plane().kubectl().unwrap();
    command.arg("--cache-dir").arg(test.dir().join("kubectl")).args(["--namespace", test.namespace()]);
    let output = command.args(test.expand(args).split(' ')).current_dir(test.dir()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
