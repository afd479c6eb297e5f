"""The entry point that `wasmcontroller build` gives componentize-py. It wraps the user's hook file."""

import ast
import codecs
import contextlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

from componentize_py_types import Err
from wit_world.exports import reconcile

from wasmcontroller import _component, _dispatch

# `build` shows what follows this, in place of componentize-py's long report.
FAULT_MARK = "wasmcontroller-fault: "


def read_source(file: Path) -> str | bytes:
    """Python reads every encoding that editors save in, except UTF-16."""
    data = file.read_bytes()
    return data.decode("utf-16") if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else data


def load(file: Path) -> ModuleType:
    """Runs the file as the module `hook`, whatever its name, or ends the build with the line at fault."""
    module = sys.modules["hook"] = ModuleType("hook")
    module.__file__ = str(file)
    try:
        exec(compile(read_source(file), file, "exec"), module.__dict__)
    except Exception as error:
        raise SystemExit(f"{FAULT_MARK}{_dispatch.describe(error, str(file))}") from None
    return module


def late_imports(folder: Path) -> set[str]:
    """What the standard library imports on first use, and the imports inside the user's functions."""
    names = set(_component.IMPORTED_LATE)
    for module in list(sys.modules.values()):
        file = Path(getattr(module, "__file__", None) or "")
        if file.is_relative_to(folder) and file.suffix == ".py":
            nodes = list(ast.walk(ast.parse(read_source(file))))
            names.update(alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names)
            for node in nodes:
                if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.update([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
    return names


# The user's folder follows this one on the path, and `build` leaves the hook's file name here.
HERE = Path(__file__).parent
HOOK_FILE = Path(sys.path[sys.path.index(str(HERE)) + 1], (HERE / "hook-file").read_text(encoding="utf-8"))

sys.dont_write_bytecode = True
hook = load(HOOK_FILE)
for late_import in sorted(late_imports(HOOK_FILE.parent)):
    with contextlib.suppress(ImportError):  # The hook may guard the import, or never reach it.
        importlib.import_module(late_import)


def call(name: str, request: str) -> str:
    _component.reseed()
    try:
        return _dispatch.dispatch(hook, name, request, _component.ComponentHost())
    except _dispatch.Failure as failure:
        case = reconcile.Failure_Reject if failure.rejected else reconcile.Failure_Retry
        raise Err(case(failure.message)) from None
    finally:
        _component.flush()


class Reconcile:
    def implemented(self) -> list[str]:
        return _dispatch.implemented(hook)

    def sync(self, request: str) -> str:
        return call("sync", request)

    def finalize(self, request: str) -> str:
        return call("finalize", request)


class Dispatch:
    def call(self, hook: str, request: str) -> str:
        return call(hook, request)
