//! Python scripts, and the engine that runs them.

use std::{fs, os::unix::fs::symlink};

use tokio::sync::OnceCell;
use wasmcontroller_core::hook::call::Level;
use wasmcontroller_tests::{Offline, repository};

use super::*;

/// A loaded script that is never dropped, so that the engine's code stays in memory from test to test.
static ENGINE: OnceCell<Arc<dyn Hook>> = OnceCell::const_new();

/// A Python module with this source. The first use installs the engine.
pub(super) async fn script(source: impl AsRef<[u8]>) -> Module {
    let install = || async {
        SANDBOX.install_python_engine().await.unwrap_or_else(|error| panic!("{error}"));
        load(module("hook.py", "def sync(request, context): pass")).await
    };
    ENGINE.get_or_init(install).await;
    module("hook.py", source)
}

/// A script whose sync hook has this body, which starts on line 2.
async fn hook(body: &str) -> Module {
    script(format!("def sync(request, context):\n    {}\n", body.replace('\n', "\n    "))).await
}

#[tokio::test]
async fn without_the_engine_the_error_names_the_command() {
    let cache = tempfile::tempdir().unwrap();
    let sandbox = new_sandbox(cache.path());
    let error = sandbox.load(module("hook.py", "")).await.err().unwrap();
    assert!(error.is_transient());
    assert_contains(&error.to_string(), "run `wasmcontroller engine install python`");
}

#[tokio::test]
async fn compiling_a_long_script_leaves_no_pages_for_later_calls_to_reset() {
    // The compiler drops this code, so it costs a call nothing.
    let dead_code = "if False: print([x + 1 for x in range(3)], {'a': (1, 2)})\n".repeat(1000);
    let long_script = script(dead_code + "def sync(request, context): return {}").await;
    let sandbox = new_sandbox(&shared_cache());

    let _hook = sandbox.load(long_script).await.unwrap();

    // A slot keeps 4 MiB at most, and compiling this writes to more.
    let kept = sandbox.kept_bytes();
    assert!((1..3 << 20).contains(&kept), "{kept} bytes are kept");
}

#[tokio::test]
async fn installing_needs_python_only_while_the_engine_is_missing_or_damaged() {
    const INSTALL: [&str; 3] = ["engine", "install", "python"];
    script("").await;
    let engine = Offline::new().env("PATH", "").run(INSTALL).succeeds();
    assert!(engine.starts_with(shared_cache().to_str().unwrap()), "{engine}");

    let cache = tempfile::tempdir().unwrap();
    let elsewhere = Offline::new().env("PATH", "").env("WASMCONTROLLER_CACHE_DIR", cache.path());
    elsewhere.run(INSTALL).fails(2, "it needs python3 on PATH");

    fs::write(cache.path().join("engines").join(engine.trim().rsplit('/').next().unwrap()), "damaged").unwrap();
    elsewhere.run(INSTALL).fails(2, "it needs python3 on PATH");
    let error = new_sandbox(cache.path()).load(module("hook.py", "")).await.err().unwrap();
    assert_contains(&error.to_string(), "the Python engine does not load, so run `wasmcontroller engine install");
}

/// A Python controller, and a cache of its own in which the only engine has this file name.
async fn machine_with_engine(file_name: &str) -> Offline {
    let engine = SANDBOX.install_python_engine().await.unwrap();
    let offline = Offline::new();
    let cache = offline.dir().join("cache");
    fs::create_dir_all(cache.join("engines")).unwrap();
    symlink(engine, cache.join("engines").join(file_name)).unwrap();
    // This only saves compiling the engine again.
    symlink(shared_cache().join("compiled"), cache.join("compiled")).unwrap();
    offline.run(["new", "--lang=python", "site"]).succeeds();
    offline.env("WASMCONTROLLER_CACHE_DIR", cache).env("PATH", "")
}

const RENDER: [&str; 4] = ["render", "site", "-f", "site/sample.yaml"];
/// What `engine install python` of wasmcontroller 0.1.0 names its engine.
const RELEASED_ENGINE: &str = "python-dbe0c31f114b8abd.wasm";

#[tokio::test]
async fn an_engine_that_another_version_installed_is_used_if_its_interface_is_the_same() {
    for file_name in [RELEASED_ENGINE, "python-v1-0123456789abcdef.wasm"] {
        let machine = machine_with_engine(file_name).await;
        assert_contains(&machine.run(RENDER).succeeds(), "kind: Deployment");

        // The container image keeps its engine outside the cache.
        let image_dir = machine.dir().join("image");
        fs::rename(machine.dir().join("cache/engines"), &image_dir).unwrap();
        machine.run(RENDER).fails(2, "the Python engine is not installed");
        let pod = machine.env("WASMCONTROLLER_ENGINE_DIR", image_dir);
        assert_contains(&pod.run(RENDER).succeeds(), "kind: Deployment");
    }
    let machine = machine_with_engine("python-v2-0123456789abcdef.wasm").await;
    machine.run(RENDER).fails(2, "the Python engine is not installed");
}

#[tokio::test]
async fn a_missing_webhook_is_blamed_on_the_engine_only_if_another_version_installed_it() {
    let current = load_error(requiring(&[HookName::Validate], hook("pass").await)).await;
    assert_contains(&current, "asks for: export a function named validate");

    let machine = machine_with_engine(RELEASED_ENGINE).await;
    let rule = fs::read_to_string(machine.dir().join("site/rule.yaml")).unwrap();
    machine.write("site/rule.yaml", rule + "admission: {validate: {}}\n");
    let advice = "the installed Python engine is too old: run `wasmcontroller engine install python`";
    machine.run(RENDER).fails(2, advice);
}

#[tokio::test]
async fn installing_builds_the_current_engine_even_while_an_earlier_one_is_in_use() {
    let machine = machine_with_engine(RELEASED_ENGINE).await;
    machine.run(["engine", "install", "python"]).fails(2, "it needs python3 on PATH");
    assert_contains(&machine.run(RENDER).succeeds(), "kind: Deployment");
}

#[tokio::test]
async fn a_script_has_the_sdk_and_its_context() {
    let source = "
from wasmcontroller import Context, Request, UndeclaredLookupError

def sync(request: Request, context: Context):
    print('printed')
    context.log.warn('é')
    try:
        context.cluster.get('v1', 'Undeclared', 'a')
    except UndeclaredLookupError as error:
        refusal = str(error)
    web = context.find_child(request, 'Deployment', 'web')
    return {'a': [refusal, context.cluster.list('v1', 'Pod'), context.condition(web, 'Available')['status'], 2**63 - 1]}

def finalize(request, context):
    context.reject('no')
";
    let hook = load(script(source).await).await;
    let outcome = call(&hook, sync_call()).await;
    assert_eq!(outcome.result.unwrap(), json!({"a": ["not in reads", [{}], "True", i64::MAX]}).to_string());
    let logs: Vec<_> = outcome.logs.iter().map(|line| (line.level, line.message.as_str())).collect();
    assert_eq!(logs, [(Level::Info, "printed"), (Level::Warn, "é")]);
    let finalized = call(&hook, Call { hook: HookName::Finalize, ..sync_call() }).await;
    assert_eq!(finalized.result, Err(HookError::Reject("no".into())));
}

#[tokio::test]
async fn a_misspelt_hook_is_pointed_out() {
    let misspelt = load(script("def sync(request, context): pass\ndef finalise(request, context): pass").await).await;
    assert_eq!(misspelt.warnings(), ["hook.py: `finalise` is never called: if it is the hook, name it `finalize`"]);

    let many_functions = "def sync(request, context): pass\nfor n in range(5000): globals()[f'helper{n}'] = sync";
    assert_eq!(load(script(many_functions).await).await.warnings(), [""; 0]);
}

#[tokio::test]
async fn a_script_has_as_much_memory_as_it_had_in_the_first_release() {
    let fills_48_mib = hook("kept = [bytearray(8 << 10) for _ in range(48 * 128)]\nreturn {}").await;
    assert_eq!(response(fills_48_mib).await, json!({}));
    assert_eq!(response(with_limits(hook("return {}").await, "18Mi", "5s")).await, json!({}));
}

#[tokio::test]
async fn the_top_level_of_a_script_cannot_read_an_endpoint() {
    // A script has no context at its top level, so only the bindings can try.
    let source = "from wit_world.imports import http\nhttp.read('dns', 'a', '{}')";
    assert_contains(&load_error(script(source).await).await, "reads of endpoints work only inside a hook");
}

#[tokio::test]
async fn the_listed_standard_modules_work() {
    let modules = fs::read_to_string(repository().join("guests/python-engine/modules.txt")).unwrap();
    let imports: String = modules.lines().map(|name| format!("import {name}\n")).collect();
    let source = imports
        + r#"
@dataclasses.dataclass
class Port:
    number: int = 80

def sync(request, context):
    logging.getLogger().warning("logged")
    warnings.warn("warned")
    assert yaml.safe_load(yaml.safe_dump({"é": [1]})) == {"é": [1]}
    assert repr(Port()) == "Port(number=80)" and dataclasses.asdict(Port()) == {"number": 80}
    assert typing.get_type_hints(Port) == {"number": int}
    assert datetime.datetime.strptime("2024-02-29", "%Y-%m-%d").strftime("%a") == "Thu"
    assert str(ipaddress.ip_network("10.0.0.0/24")[5]) == "10.0.0.5"
    assert hmac.new(b"k", b"m", "sha256").hexdigest()[:4] == "b600"
    assert [hashlib.new(name).digest_size for name in ("md5", "sha1", "sha512")] == [16, 20, 64]
    assert uuid.uuid5(uuid.NAMESPACE_DNS, "a").version == 5
    assert gzip.decompress(gzip.compress(b"a")) == b"a"
    assert tomllib.loads("a = 1") == {"a": 1}
    assert xml.etree.ElementTree.fromstring("<a b='c'/>").get("b") == "c"
    assert "é".encode("idna") == b"xn--9ca" and "é".encode("utf-16-le") == b"\xe9\0"
    assert decimal.Decimal("0.1") * 3 == decimal.Decimal("0.3") and statistics.median([1, 3]) == 2
    assert urllib.parse.urlparse("https://a:1/b").port == 1
    assert shlex.split("a 'b c'") == ["a", "b c"] and string.Template("$a").substitute(a=1) == "1"
    assert pprint.pformat(Port()) == "Port(number=80)" and calendar.month_name[1] == "January"
    try:
        1 / 0
    except ZeroDivisionError:
        assert "hook.py" in traceback.format_exc()
    return {}
"#;
    assert_eq!(response(script(source).await).await, json!({}));
}

#[tokio::test]
async fn randomness_follows_the_seed_and_time_the_clock() {
    let source = "
import datetime, os, random, secrets, time, uuid
EARLY = random.random()

def sync(request, context):
    time.sleep(1)
    drawn = [EARLY, random.Random().random(), secrets.token_hex(), str(uuid.uuid4()), os.urandom(8).hex()]
    return {'drawn': drawn, 'now': [time.time_ns(), datetime.datetime.now(datetime.UTC).isoformat()]}
";
    let hook = load(script(source).await).await;
    let draw = async |seed| -> Value {
        serde_json::from_str(&call(&hook, Call { seed: [seed; 32], ..sync_call() }).await.result.unwrap()).unwrap()
    };
    let (first, second) = (draw(1).await, draw(2).await);
    assert_eq!(first, draw(1).await);
    assert!((0..5).all(|index| first["drawn"][index] != second["drawn"][index]), "{first} {second}");
    assert_eq!(first["now"], json!([NOW * 1_000_000, "2023-11-14T22:13:20.123000+00:00"]));
}

#[tokio::test]
async fn no_state_passes_from_one_call_of_a_script_to_the_next() {
    let source = "import json\njson.runs = getattr(json, 'runs', 0) + 1\n\
                  def sync(request, context, seen=[]):\n    seen.append(1)\n    \
                  return {'runs': json.runs, 'seen': seen}";
    let hook = load(script(source).await).await;
    for _ in 0..3 {
        assert_eq!(call(&hook, sync_call()).await.result.unwrap(), r#"{"runs":1,"seen":[1]}"#);
    }
}

#[tokio::test]
async fn there_are_no_files_sockets_or_environment() {
    assert_eq!(response(hook("import os\nreturn dict(os.environ)").await).await, json!({}));
    assert_contains(&failure(hook("import os\nos.listdir('.')").await).await, "hook.py:3: FileNotFoundError");
    assert_contains(&failure(hook("open('notes', 'w')").await).await, "hook.py:2: FileNotFoundError");
    assert_contains(&failure(hook("import _socket\n_socket.socket()").await).await, "hook.py:3: PermissionError");
}

#[tokio::test]
async fn a_script_that_fails_gets_a_message_with_the_cause() {
    for (source, expected) in [
        ("\r\ndef sync(:", "hook.py:2: SyntaxError"),
        ("\u{feff}\nimport requests", "hook.py:2: ModuleNotFoundError: the Python engine has no module 'requests'"),
        ("def other(): pass", "hook.py: the module has no sync hook"),
    ] {
        let error = load_error(script(source).await).await;
        assert!(error.starts_with(expected), "{error}");
    }
    for (body, cause) in [
        ("pass\nrequest['parent']['spec']", "hook.py:3: KeyError: 'spec'"),
        ("pass", "sync must return a dict, not NoneType"),
        ("sync(request, context)", "RecursionError"),
        ("import time\ntime.sleep(60)", "slept past its deadline"),
        ("bytearray(100 << 20)", "ran out of memory"),
        ("while True: print('x' * 1000)", "flooded the log"),
    ] {
        assert_contains(&failure(hook(body).await).await, cause);
    }
    let outcome =
        sync(hook("try: context.cluster.get('v1', 'Unavailable', 'a')\nexcept BaseException: return {}").await).await;
    assert_eq!(outcome.result, Err(HookError::Aborted("the API server is down".into())));
}
