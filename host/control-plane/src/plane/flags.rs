//! The command-line flags of etcd, kube-apiserver and kube-controller-manager, and the files that the flags refer to.
//! Paths are relative to the control plane's folder.

use std::net::SocketAddr;

use super::Options;
use crate::{Authority, Error, credentials::new_key};

pub const AUDIT_LOG: &str = "audit.log";
pub const ETCD_DATA: &str = "etcd";
/// For clients, and for peers.
pub const ETCD_SOCKETS: [&str; 2] = ["etcd-client:0", "etcd-peer:0"];

const AUDIT_POLICY: &str = r#"
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: None, users: ["system:apiserver", "system:kube-controller-manager", admin]}
  - {level: Metadata}
"#;

/// The name and contents of each file.
pub fn files(authority: &Authority) -> Result<[(&'static str, String); 7], Error> {
    // A client with a certificate from this authority may act as any user, so it must not be the users' authority.
    let front_proxy = Authority::new("front-proxy")?;
    let token_key = new_key()?;
    Ok([
        ("ca.pem", authority.pem()),
        ("server.pem", authority.server(&["127.0.0.1", "localhost"])?.pem()),
        ("front-proxy-ca.pem", front_proxy.pem()),
        ("front-proxy.pem", front_proxy.user("aggregator", None)?.pem()),
        ("tokens.key", token_key.serialize_pem()),
        ("tokens.pub", token_key.public_key_pem()),
        ("audit.yaml", AUDIT_POLICY.to_owned()),
    ])
}

/// etcd has no authentication here, so it listens on Unix sockets in the private folder. It requires a socket's name to
/// look like HOST:PORT.
pub fn etcd() -> Vec<String> {
    let [client, peer] = ETCD_SOCKETS;
    split_flags(&format!(
        "--data-dir={ETCD_DATA} --unsafe-no-fsync --enable-grpc-gateway=false
         --listen-client-urls=unix://{client} --advertise-client-urls=unix://{client}
         --listen-peer-urls=unix://{peer}"
    ))
}

pub fn api_server(address: SocketAddr, options: &Options) -> Vec<String> {
    let (ip, port, etcd) = (address.ip(), address.port(), ETCD_SOCKETS[0]);
    let mut flags = split_flags(&format!(
        "--etcd-servers=unix://{etcd}
         --bind-address={ip} --advertise-address={ip} --secure-port={port}
         --tls-cert-file=server.pem --tls-private-key-file=server.pem
         --client-ca-file=ca.pem --authorization-mode=RBAC
         --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
         --service-account-issuer=https://kubernetes.default.svc
         --service-account-key-file=tokens.pub --service-account-signing-key-file=tokens.key
         --proxy-client-cert-file=front-proxy.pem --proxy-client-key-file=front-proxy.pem
         --requestheader-client-ca-file=front-proxy-ca.pem --requestheader-allowed-names=aggregator
         --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group
         --requestheader-extra-headers-prefix=X-Remote-Extra-"
    ));
    if options.audit {
        // The size is in megabytes. It is large so that the file is never rotated while a test is reading it.
        flags.extend(split_flags(&format!(
            "--audit-policy-file=audit.yaml --audit-log-path={AUDIT_LOG} --audit-log-maxsize=100000"
        )));
    }
    flags.extend_from_slice(&options.api_server_flags);
    flags
}

pub fn controller_manager() -> Vec<String> {
    split_flags(
        "--kubeconfig=controllers.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000
         --controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation,pvc-protection",
    )
}

fn split_flags(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}
