//! Support for the integration tests. It is all synchronous, works on plain JSON values, and panics on failure.
//!
//! ```no_run
//! use wasmcontroller_tests::*;
//!
//! const RULE: &str = "
//! parent: {apiVersion: test.example.com/v1, kind: Widget}
//! children: [{apiVersion: v1, kind: ConfigMap}]
//! module: hook.js";
//! const HOOK: &str = "export const sync = ({parent: {metadata: {name}, spec}}) =>
//!     ({children: [{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name}, data: spec}]})";
//!
//! let test = Test::start();
//! let _host = test.run([("rule.yaml", RULE), ("hook.js", HOOK)]);
//! test.apply(WIDGET.object("a", "spec: {colour: red}"));
//! let child = test.wait_for_match(CONFIG_MAP.named("a"), "data: {colour: red}");
//! test.wait_for_match(WIDGET.named("a"), "status: {conditions: [{type: Ready, status: 'True'}]}");
//!
//! let mark = test.mark();
//! test.merge_patch(&child, "data: {colour: blue}");
//! test.wait_for_match(&child, "data: {colour: red}");
//! assert_eq!(test.object_writes_since(mark), ["patch configmaps a 200"]);
//! ```
//!
//! | To | See |
//! |---|---|
//! | Get namespaces, a user, RBAC or CRDs of one's own | [`Test`] |
//! | Read, write and wait for objects and events | [`Api`], which a `Test` dereferences to |
//! | Put a rule in a ConfigMap or a folder, and read its status | [`Rule`], [`Files`] |
//! | Start, signal and measure the host | [`HostBuilder`], [`Host`] |
//! | See what the host asked of the API server | [`Test::mark`], [`Audited`] |
//! | Delay, break or lose the host's requests | [`Proxy`] |
//! | Change or refuse objects at admission | [`Test::webhook`] |
//! | Let the API server reach the hosts' own webhooks | [`Balancer`] |
//! | Serve kinds through an APIService | [`Test::aggregated_api`] |
//! | Give a rule's endpoint a service to manage | [`Service`] |
//! | Push to and pull from an OCI registry | [`Registry`] |
//! | Sign a module there | [`Cosign`] |
//! | Run the binary with no cluster | [`Offline`] |
//! | Read what an earlier release stored and offered | [`Release`] |
//!
//! # Sharing the control plane
//!
//! Tests run in parallel on one control plane, so each keeps to its own names. In manifests, patches and a rule's text
//! files, `$NAMESPACE`, `$HOST_NAMESPACE`, `$RULE` and `$GROUP` stand for them. Use `$NAMESPACE` in the name of
//! anything cluster-scoped. A rule is confined to its test's parents: see [`Files`]. A test that disturbs a whole
//! cluster (it restarts the API server, adds an APIService, or stores a great deal) starts with
//! [`Test::start_private`].
//!
//! The tests run `target/debug/wasmcontroller` as they find it. `cargo xtask test` builds it first.

mod aggregated;
mod api;
mod audit;
mod balancer;
mod binary;
mod cluster;
mod cosign;
pub mod costly;
mod crd;
mod files;
mod fixture;
mod host;
mod kinds;
mod manifest;
mod proxy;
mod registry;
mod release;
mod rule;
pub mod service;
mod transport;
mod wait;
mod webhook;

pub use aggregated::AggregatedApi;
pub use api::{Api, Event, Propagation, Reply};
pub use audit::{Audited, Mark};
pub use balancer::Balancer;
pub use binary::{Offline, Output, binary, install_jsonnet_engine, repository, shared_cache};
pub use cosign::{Cosign, CosignKey};
pub use files::{Files, controllers_with_cases};
pub use fixture::Test;
pub use host::{Host, HostBuilder};
pub use kinds::*;
pub use manifest::{Manifest, contains, yaml};
pub use proxy::{Action, Fault, Proxy, Request, watches_of, writes_to};
pub use registry::{Registry, versioned_module};
pub use release::Release;
pub use rule::{Rule, RuleStatus};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use service::Service;
pub use transport::{Listener, json_response};
pub use wait::eventually;
pub use webhook::{Admit, Webhook};
