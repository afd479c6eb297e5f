import json
import types
import unittest

from wasmcontroller import Answer, InvalidLookupError, condition, find_child, sha256
from wasmcontroller._dispatch import Failure, describe, dispatch, implemented
from wasmcontroller.testing import FakeContext


def load(source):
    module = types.ModuleType("hook")
    module.__file__ = "hook.py"
    exec(compile(source, "hook.py", "exec"), module.__dict__)
    return module


def run(body):
    module = load(f"import json, sys\ndef sync(request, context):\n    {body}\n")
    return dispatch(module, "sync", '{"parent": {"n": 9007199254740993}, "later": 1}', None)


def config_map(name, namespace, **labels):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


class Dispatch(unittest.TestCase):
    def test_the_response_is_json_with_exact_integers(self):
        response = run("return {'children': [], 'status': request['parent']}")
        self.assertEqual(json.loads(response), {"children": [], "status": {"n": 2**53 + 1}})

    def test_only_validate_and_mutate_may_return_nothing(self):
        module = load("validate = mutate = convert = query = lambda request, context: None")
        for hook in ("validate", "mutate"):
            self.assertEqual(dispatch(module, hook, "{}", None), "{}")
        for hook in ("convert", "query"):
            with self.assertRaisesRegex(Failure, f"{hook} must return a dict"):
                dispatch(module, hook, "{}", None)

    def test_failures_say_where_and_whether_to_retry(self):
        for body, message, rejected in [
            ("context.reject('no')", "no", True),
            ("context.reject('\\ud800')", "\\ud800", True),
            ("request['spec']", "hook.py:3: KeyError: 'spec'", False),
            ("json.loads('')", "hook.py:3: JSONDecodeError: Expecting value: line 1 column 1 (char 0)", False),
            ("sys.exit(3)", "hook.py:3: SystemExit: 3", False),
            ("pass", "hook.py: sync must return a dict, not NoneType", False),
            ("return {'status': {1}}", "hook.py: what sync returned is not JSON", False),
            ("return {'status': float('nan')}", "hook.py: what sync returned is not JSON", False),
        ]:
            with self.subTest(body), self.assertRaises(Failure) as caught:
                run(body)
            self.assertEqual((caught.exception.message[: len(message)], caught.exception.rejected), (message, rejected))

    def test_a_syntax_error_has_its_line(self):
        with self.assertRaises(SyntaxError) as caught:
            load("\n\ndef sync(:\n")
        self.assertRegex(describe(caught.exception, "hook.py"), "^hook.py:3: SyntaxError: ")

    def test_a_function_that_is_no_hook_cannot_be_called_by_name(self):
        with self.assertRaisesRegex(Failure, r"hook.py defines no other\(request, context\)"):
            dispatch(load("def other(r, c): return {}"), "other", "{}", None)

    def test_only_functions_count_as_hooks(self):
        self.assertEqual(implemented(load("def sync(r, c): pass\nfinalize = 1")), ["sync"])


class Helpers(unittest.TestCase):
    def test_a_child_is_found_by_bare_kind_or_full_key(self):
        request = {"children": {"Service.serving.knative.dev/v1": {}, "Service.v1": {"a": {"n": 1}}}}
        self.assertEqual(find_child(request, "Service", "a"), {"n": 1})
        self.assertEqual(find_child(request, "Service.v1", "a"), {"n": 1})
        self.assertIsNone(find_child(request, "Service.serving.knative.dev/v1", "a"))
        self.assertIsNone(find_child(request, "Serv", "a"))

    def test_condition_tolerates_anything_missing(self):
        ready = {"type": "Ready", "status": "True"}
        self.assertEqual(condition({"status": {"conditions": [None, {"type": "A"}, ready]}}, "Ready"), ready)
        for obj in [None, {}, {"status": None}, {"status": "up"}, {"status": {"conditions": None}}]:
            self.assertIsNone(condition(obj, "Ready"))

    def test_sha256_is_lower_case_hex(self):
        self.assertEqual(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")


class Fake(unittest.TestCase):
    objects = (config_map("b", "default", app="dns"), config_map("a", "default"), config_map("c", "other", app="dns"))

    def names(self, **options):
        return [obj["metadata"]["name"] for obj in FakeContext(self.objects).cluster.list("v1", "ConfigMap", **options)]

    def test_lookups_default_to_the_parents_namespace(self):
        cluster = FakeContext(self.objects).cluster
        self.assertIsNone(cluster.get("v1", "ConfigMap", "c"))
        self.assertEqual(cluster.get("v1", "ConfigMap", "c", "other"), self.objects[2])
        self.assertEqual(self.names(), ["a", "b"])

    def test_lists_select_by_label(self):
        self.assertEqual(self.names(label_selector="app=dns", namespace="*"), ["b", "c"])
        self.assertEqual(self.names(label_selector={"matchLabels": {"app": "dns"}}), ["b"])
        with self.assertRaises(NotImplementedError):
            self.names(label_selector="app!=dns")

    def test_a_name_that_is_not_text_is_an_invalid_lookup(self):
        with self.assertRaisesRegex(InvalidLookupError, "name must be text, not None"):
            FakeContext().cluster.get("v1", "Secret", None)

    def test_reads_are_answered_by_method_endpoint_and_path(self):
        http = FakeContext(answers={"GET dns/a": Answer(404), "POST dns/a": Answer(200, body='{"id": 7}')}).http
        self.assertEqual(http.get("dns", "a"), Answer(404, {}, ""))
        self.assertEqual(http.get("dns", "a", method="POST").json(), {"id": 7})
        with self.assertRaisesRegex(AssertionError, "no answer for 'GET dns/b'"):
            http.get("dns", "b")

    def test_a_read_that_cannot_be_sent_is_invalid(self):
        for path, value, message in [(7, None, "path must be text"), ("a", {1}, "not JSON"), ("a", 1e999, "not JSON")]:
            with self.subTest(value), self.assertRaisesRegex(InvalidLookupError, message):
                FakeContext().http.get("dns", path, json=value)

    def test_logs_are_kept(self):
        context = FakeContext()
        context.log.warn(1, "a")
        context.log("b")
        self.assertEqual(context.logs, [("warn", "1 a"), ("info", "b")])
