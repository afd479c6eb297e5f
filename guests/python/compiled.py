"""The entry point that `wasmcontroller build` gives componentize-py. It wraps the user's hook.py."""

import ast
import contextlib
import importlib
import os.path
import sys

import hook

from wasmcontroller import _component, _dispatch

# A component holds only the modules imported while it is built. The standard library imports these on first use.
IMPORTED_LATE = ("_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1", "encodings.utf_16")


def late_imports() -> set[str]:
    """Those, and the imports inside the user's functions."""
    folder = os.path.dirname(hook.__file__) + os.sep
    names = set(IMPORTED_LATE)
    for module in list(sys.modules.values()):
        file = getattr(module, "__file__", None) or ""
        if file.startswith(folder) and file.endswith(".py"):
            with open(file, "rb") as source:
                nodes = list(ast.walk(ast.parse(source.read())))
            names.update(alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names)
            for node in nodes:
                if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.update([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
    return names


for late_import in sorted(late_imports()):
    with contextlib.suppress(ImportError):  # The hook may guard the import, or never reach it.
        importlib.import_module(late_import)


class Reconcile:
    def implemented(self) -> list[str]:
        return _dispatch.implemented(hook)

    def sync(self, request: str) -> str:
        _component.reseed()
        return _component.call(hook, "sync", request)

    def finalize(self, request: str) -> str:
        _component.reseed()
        return _component.call(hook, "finalize", request)
