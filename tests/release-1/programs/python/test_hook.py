import unittest

from hook import sync

from wasmcontroller import Reject, Request
from wasmcontroller.testing import FakeContext


def request(mode: str) -> Request:
    return Request(parent={"spec": {"mode": mode}}, children={}, config={"greeting": "abc"}, finalizing=False)


class WithTheFakeContext(unittest.TestCase):
    def test_lookups_and_logs(self) -> None:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "near", "namespace": "shop"}}
        context = FakeContext(objects=[secret], namespace="shop")
        self.assertEqual(sync(request("work"), context)["status"]["found"], [True, False, False])
        self.assertIn(("warn", "at warn"), context.logs)

    def test_a_rejection(self) -> None:
        with self.assertRaises(Reject):
            sync(request("reject"), FakeContext())
