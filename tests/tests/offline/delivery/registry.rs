//! Against a real registry.

use std::fs;

use wasmcontroller_tests::*;

use super::{render, rule, version};

struct User {
    offline: Offline,
    registry: Registry,
}

impl User {
    fn of(registry: Registry) -> Self {
        let offline = Offline::new();
        let (cache, docker) = (offline.dir().join("cache"), offline.dir().join("docker"));
        Self { offline: offline.env("WASMCONTROLLER_CACHE_DIR", cache).env("DOCKER_CONFIG", docker), registry }
    }

    fn reference(&self) -> String {
        format!("{}/team/site:v1", self.registry.host)
    }

    fn push(&self, version: &str) -> Output {
        self.offline.write("site.wasm", versioned_module(version));
        self.offline.run(["push", "site.wasm", &self.reference(), "--plain-http", &self.registry.host])
    }

    fn render(&self, module: &str) -> Output {
        render(&self.offline, module, &self.registry.host)
    }

    fn render_tag(&self) -> Output {
        self.render(&format!("oci://{}", self.reference()))
    }

    fn oras(&self, args: &[&str]) -> String {
        self.registry.oras(self.offline.dir(), args)
    }
}

#[test]
fn a_tag_follows_pushes_a_digest_does_not_and_both_outlast_the_registry() {
    let mut user = User::of(Registry::start());
    user.render_tag().fails(2, "the registry has no such tag or digest");
    let pinned = user.push("1").succeeds();
    assert_eq!(user.push("1").succeeds(), pinned);
    assert_eq!(version(user.render_tag()), "1");
    let never_pulled = user.push("2").succeeds();
    assert_eq!((version(user.render_tag()), version(user.render(&pinned))), (json!("2"), json!("1")));

    user.registry.stop();
    let by_tag = user.render_tag();
    assert!(by_tag.stderr.contains("using the module that this tag last had"), "{}", by_tag.stderr);
    assert_eq!((version(by_tag), version(user.render(&pinned))), (json!("2"), json!("1")));
    user.render(&never_pulled.replace("team/", "other/")).fails(2, "cannot reach the registry");
}

#[test]
fn a_damaged_cache_is_never_used_and_is_fetched_again() {
    let mut user = User::of(Registry::start());
    let pinned = user.push("1").succeeds();
    user.render(&pinned).succeeds();
    let files: Vec<_> = ["blobs", "references"]
        .iter()
        .flat_map(|folder| fs::read_dir(user.offline.dir().join("cache/oci").join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(files.len(), 3);
    for file in &files {
        let sound = fs::read(file).unwrap();
        fs::write(file, versioned_module("2")).unwrap();
        assert_eq!(version(user.render(&pinned)), "1");
        assert_eq!(fs::read(file).unwrap(), sound);
    }
    user.registry.stop();
    fs::write(&files[0], versioned_module("2")).unwrap();
    user.render(&pinned).fails(2, "cannot reach the registry");
}

#[test]
fn content_that_does_not_match_its_digest_is_refused() {
    let user = User::of(Registry::start());
    let pinned = user.push("1").succeeds();
    let manifest_file = user.registry.stored(pinned.trim().split_once('@').unwrap().1);
    let manifest: Value = serde_json::from_slice(&fs::read(&manifest_file).unwrap()).unwrap();
    fs::write(user.registry.stored(manifest["layers"][0]["digest"].as_str().unwrap()), versioned_module("2")).unwrap();
    user.render(&pinned).fails(2, "the registry sent a module with digest");
    fs::write(&manifest_file, format!("{manifest:#}")).unwrap();
    user.render(&pinned).fails(2, "the registry sent a manifest with digest");
}

#[test]
fn credentials_come_from_the_docker_config() {
    let user = User::of(Registry::with_password());
    user.push("1").fails(2, "denied access; no credentials were sent: the Docker config does not exist");
    user.offline.write("docker/config.json", user.registry.docker_config(Registry::PASSWORD));
    user.push("1").succeeds();
    assert_eq!(version(user.render_tag()), "1");
    // A refusal is an answer, so the cache does not stand in.
    user.offline.write("docker/config.json", user.registry.docker_config("wrong"));
    user.render_tag().fails(2, "denied access; the credentials are from the Docker config");
}

#[test]
fn plain_http_is_only_for_the_registries_named() {
    let user = User::of(Registry::start());
    let pinned = user.push("1").succeeds();
    let advice = format!("pass --plain-http {}", user.registry.host);
    render(&user.offline, &pinned, "127.0.0.1").fails(2, &advice);
    user.offline.run(["push", "site.wasm", &user.reference()]).fails(2, &advice);
}

#[test]
fn tls_needs_a_trusted_certificate() {
    let User { offline, registry } = User::of(Registry::with_tls());
    offline.write("local/rule.yaml", rule("a.wasm"));
    offline.write("local/a.wasm", versioned_module("1"));
    let push = ["push", "local", &format!("oci://{}/site:v1", registry.host)];
    offline.run(push).fails(2, "invalid peer certificate");
    let offline = offline.env("SSL_CERT_FILE", registry.certificate());
    assert_eq!(version(render(&offline, &offline.run(push).succeeds(), "127.0.0.1")), "1");
}

#[test]
fn artifacts_pass_to_and_from_oras() {
    let user = User::of(Registry::start());
    let reference = user.reference();
    user.push("1").succeeds();
    user.oras(&["pull", &reference, "--output", "pulled"]);
    assert_eq!(fs::read(user.offline.dir().join("pulled/site.wasm")).unwrap(), versioned_module("1"));
    let layout = "{config: {mediaType: application/vnd.wasm.config.v0+json}, layers: [{mediaType: application/wasm}]}";
    assert!(contains(&yaml(&user.oras(&["manifest", "fetch", &reference])), &yaml(layout)));

    for (file, argument) in [("typed", "typed:application/wasm"), ("named.wasm", "named.wasm")] {
        user.offline.write(file, versioned_module(file));
        user.oras(&["push", &reference, argument]);
        assert_eq!(version(user.render_tag()), file);
    }
    user.oras(&["push", &reference, "site/rule.yaml"]);
    user.render_tag().fails(2, "this is not a Wasm artifact");
}

#[test]
fn push_refuses_what_could_not_be_pulled() {
    let user = User::of(Registry::start());
    user.offline.write("script/rule.yaml", rule("hook.js"));
    user.offline.write("script/hook.js", "");
    user.offline.write("cut.wasm", &versioned_module("1")[..40]);
    user.offline.write("a.wasm", versioned_module("1"));
    let (reference, by_digest) = (user.reference(), format!("{}@sha256:{}", user.reference(), "0".repeat(64)));
    for (what, to, cause) in [
        ("script", &reference, "hook.js is a script"),
        ("cut.wasm", &reference, "damaged or cut short"),
        ("a.wasm", &by_digest, "push to a tag"),
    ] {
        user.offline.run(["push", what, to, "--plain-http", &user.registry.host]).fails(2, cause);
    }
}
