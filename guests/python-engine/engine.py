"""Runs a hook.py inside CPython. host/sandbox/wit/engine.wit describes the exports."""

import importlib
import json
import marshal
import sys
from pathlib import Path
from types import CodeType, ModuleType

import webhook

from wasmcontroller import _component, _dispatch

for name in (*Path(__file__).with_name("modules.txt").read_text(encoding="utf-8").split(), *_component.IMPORTED_LATE):
    importlib.import_module(name)


class MissingModules:
    """Stands in for the finders that search files, of which a call has none."""

    advice = "to bring your own, use `wasmcontroller build`"

    @classmethod
    def find_spec(cls, name: str, *_: object) -> None:
        raise ModuleNotFoundError(f"the Python engine has no module {name!r}: {cls.advice}", name=name)


def load(script: CodeType | str, file: str) -> ModuleType:
    module = sys.modules["hook"] = ModuleType("hook")
    module.__file__ = file
    try:
        exec(webhook.compiled(script, file), module.__dict__)
    except BaseException as error:  # sys.exit() is a failure like any other.
        raise _dispatch.Failure(_dispatch.describe(error, file)) from None
    return module


class WitWorld:
    def compile(self, script: str, file: str) -> bytes:
        try:
            return marshal.dumps(compile(script, file, "exec"))
        except Exception:  # `run` meets the same error, and reports it.
            return marshal.dumps(script)

    def run(self, code: bytes, options: str, request: str) -> tuple[str, str, str]:
        script, settings = marshal.loads(code), json.loads(options)
        sys.meta_path[-1] = MissingModules
        _component.reseed()
        try:
            if settings["webhook"]:
                MissingModules.advice = "a webhook is one file, served by http.server"
                if settings["hook"] is None:
                    return "ok", webhook.check(script, settings["file"]), ""
                return "ok", webhook.serve(script, settings["file"], request), ""
            module = load(script, settings["file"])
            if settings["hook"] is None:
                return "ok", json.dumps(_dispatch.implemented(module)), ""
            return "ok", _dispatch.dispatch(module, settings["hook"], request, _component.ComponentHost()), ""
        except _dispatch.Failure as failure:
            return "reject" if failure.rejected else "retry", failure.message, ""
        finally:
            _component.flush()
