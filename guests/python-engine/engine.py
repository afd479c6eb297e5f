"""Runs a hook.py inside CPython. host/sandbox/wit/engine.wit describes the one export."""

import importlib
import json
import sys
from pathlib import Path
from types import ModuleType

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


def load(script: str, file: str) -> ModuleType:
    module = sys.modules["hook"] = ModuleType("hook")
    module.__file__ = file
    try:
        exec(compile(script, file, "exec"), module.__dict__)
    except BaseException as error:  # sys.exit() is a failure like any other.
        raise _dispatch.Failure(_dispatch.describe(error, file)) from None
    return module


class WitWorld:
    def run(self, script: str, options: str, request: str) -> tuple[str, str, str]:
        settings = json.loads(options)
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
