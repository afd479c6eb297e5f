//! The recordings and snapshots that a release wrote mean the same to this binary.

use wasmcontroller_tests::*;

#[test]
fn released_recordings_replay_identically() {
    for release in Release::all() {
        let replay = |file: &str| Offline::new().run(["replay".as_ref(), release.path(file).as_os_str()]);

        let output = replay("stored/recordings/synced.json");
        assert!(output.stderr.contains("identical to the recording"), "{output:?}");
        let recording: Value = serde_json::from_str(&release.read("stored/recordings/synced.json")).unwrap();
        assert_eq!(output.succeeds().trim_end(), recording["result"]["response"]);

        let report = replay("stored/recordings/rejected.json").fails(1, "identical to the recording");
        assert!(report.contains("spec.text is missing"), "{report}");
    }
}

#[test]
fn a_released_case_passes_with_the_snapshots_that_the_release_wrote() {
    for release in Release::all() {
        let report = Offline::new().run(["test".as_ref(), release.path("controllers/app").as_os_str()]).succeeds();
        assert!(report.contains("1 passed, 0 failed"), "{report}");
    }
}
