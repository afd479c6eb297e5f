import unittest

from hook import sync

from wasmcontroller.testing import FakeContext


class Sync(unittest.TestCase):
    def test_the_deployment_follows_the_spec(self):
        parent = {"metadata": {"name": "sample"}, "spec": {"image": "nginx", "replicas": 3}}
        response = sync({"parent": parent, "children": {}, "config": {}, "finalizing": False}, FakeContext())
        self.assertEqual(response["children"][0]["spec"]["replicas"], 3)
        self.assertEqual(response["status"], {"readyReplicas": 0})
