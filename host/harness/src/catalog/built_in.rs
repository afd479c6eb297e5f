//! The kinds that kube-apiserver serves by default.

use std::sync::{Arc, LazyLock};

use wasmcontroller_core::k8s::kind::Kind;

/// Each kind at its preferred version, and whether it has a status subresource.
pub static BUILT_IN: LazyLock<Vec<(Arc<Kind>, bool)>> =
    LazyLock::new(|| include_str!("built_in.txt").lines().map(row).collect());

/// `APIVERSION KIND PLURAL [cluster] [status]`
fn row(line: &str) -> (Arc<Kind>, bool) {
    let words: Vec<&str> = line.split(' ').collect();
    (Kind::new(words[0], words[1], words[2], !words.contains(&"cluster")), words.contains(&"status"))
}
