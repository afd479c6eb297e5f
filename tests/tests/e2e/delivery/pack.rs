use std::fs::File;

use wasmcontroller_core::digest::sha256;
use wasmcontroller_tests::*;

use super::{rule, start, wait_for_version};

/// A module with a custom section of `size` bytes, which gzip can halve or can all but remove.
fn padded_module(version: &str, size: usize, noisy: bool) -> Vec<u8> {
    let block = |index: usize| sha256(if noisy { index.to_string() } else { String::new() });
    let padding: String = (0..size / 64).map(block).collect();
    let section = wat::parse_str(format!("(module (@custom \"padding\" \"{padding}\"))")).unwrap();
    [&versioned_module(version), &section[8..]].concat()
}

#[test]
fn what_pack_prints_can_be_applied_in_the_way_that_it_says() {
    let (test, offline) = (start(), Offline::new());
    let _host = test.host().start();
    offline.write("site/rule.yaml", test.expand(&(rule("site.wasm") + "name: $RULE")));
    let apply = |manifest: &str, flags: &[&str]| {
        let mut kubectl = test.control_plane().kubectl().unwrap();
        kubectl.args(["apply", "--namespace", &test.host_namespace, "--filename", "-"]).args(flags);
        let output = kubectl.stdin(File::open(offline.write("packed.yaml", manifest)).unwrap()).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    };
    for (version, size, noisy, server_side) in
        [("small", 0, false, false), ("compressed", 2 << 20, false, false), ("large", 1000 << 10, true, true)]
    {
        offline.write("site/site.wasm", padded_module(version, size, noisy));
        let packed = offline.run(["pack", "site"]);
        assert_eq!(packed.stderr.contains("--server-side"), server_side, "{version}");
        let manifest = packed.succeeds();
        if server_side {
            assert!(apply(&manifest, &[]).unwrap_err().contains("metadata.annotations: Too long"));
        }
        apply(&manifest, if server_side { &["--server-side"] } else { &[] }).unwrap();
        wait_for_version(&test, version);
    }
    offline.write("site/site.wasm", padded_module("huge", 2 << 20, true));
    offline.run(["pack", "site"]).fails(2, "`wasmcontroller push`");
}
