use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Stdio},
};

use wasmcontroller_tests::*;

use super::kubectl;

/// One request through the proxy, under way.
struct Client {
    process: Child,
    output: PathBuf,
}

impl Client {
    fn start(test: &Test, proxy: &Proxy, args: &str) -> Self {
        let (file, output): (File, _) = tempfile::NamedTempFile::new_in(test.dir()).unwrap().keep().unwrap();
        let mut command = kubectl(test, proxy.kubeconfig(), args);
        command.stdout(Stdio::from(file.try_clone().unwrap())).stderr(file);
        Self { process: test.control_plane().process_group().spawn(&mut command).unwrap(), output }
    }

    fn watch(test: &Test, proxy: &Proxy) -> Self {
        Self::start(test, proxy, "get --raw /api/v1/namespaces/$NAMESPACE/secrets?watch=true")
    }

    fn delete(test: &Test, proxy: &Proxy, name: &str) -> Self {
        test.apply(SECRET.object(name, ""));
        Self::start(test, proxy, &format!("delete --raw /api/v1/namespaces/$NAMESPACE/secrets/{name}"))
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    fn wait_for(&self, text: &str) {
        eventually(text, || self.output(), |output| output.contains(text));
    }

    fn succeeded(&mut self) -> bool {
        eventually("kubectl to end", || self.process.try_wait().unwrap(), Option::is_some).unwrap().success()
    }
}

#[test]
fn writes_can_be_held_refused_or_left_unanswered() {
    let test = Test::start();
    let proxy = test.proxy();
    // Whether the write has happened when the fault is hit, and whether the client hears of success in the end.
    let cases = [
        (Action::HoldRequest, false, true),
        (Action::HoldReply, true, true),
        (Action::LoseReply, true, false),
        (Action::Answer(403), false, false),
    ];
    for (action, written, succeeds) in cases {
        let fault = proxy.inject_once(action, writes_to("secrets"));
        let mut client = Client::delete(&test, &proxy, "a");
        assert_eq!(fault.wait_for_hit().name, "a");
        assert!(Client::delete(&test, &proxy, "b").succeeded(), "{action:?}");
        assert_eq!(test.find(SECRET.named("a")).is_none(), written, "{action:?}");
        assert!(!client.output().contains("Success"), "{action:?}");
        fault.release();
        assert_eq!(client.succeeded(), succeeds, "{action:?}");
    }
}

#[test]
fn watches_can_be_held_stalled_cut_and_expired() {
    let test = Test::start();
    let (proxy, secrets) = (test.proxy(), watches_of("secrets"));
    test.apply(SECRET.object("prompt", ""));
    let mut first = Client::watch(&test, &proxy);
    first.wait_for("prompt");

    let hold = proxy.inject(Action::HoldEvents, secrets);
    test.apply(SECRET.object("belated", ""));
    hold.wait_for_hit();
    assert!(!first.output().contains("belated"));
    hold.release();
    first.wait_for("belated");

    proxy.stall_watches(secrets);
    test.apply(SECRET.object("missed", ""));
    let mut second = Client::watch(&test, &proxy);
    second.wait_for("missed");
    assert_eq!(proxy.watches().len(), 2);
    proxy.cut_watches(secrets);
    assert!(!first.succeeded() && !second.succeeded());
    assert!(!first.output().contains("missed"));

    proxy.inject_once(Action::Expire, secrets);
    Client::watch(&test, &proxy).wait_for(r#""code":410"#);
}
