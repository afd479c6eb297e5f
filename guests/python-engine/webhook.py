"""Calls a script that was written as an `http.server` webhook. The library's own classes run, with no socket."""

import http.client
import http.server
import importlib
import io
import json
import os
import socketserver
import sys
import threading
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from wasmcontroller._dispatch import Failure, describe

# What servers tend to import, and what those modules import on first use.
for name in ("argparse", "atexit", "gettext", "getopt", "platform", "shutil", "signal", "email.iterators"):
    importlib.import_module(name)

CLIENT = ("127.0.0.1", 0)


class Served(BaseException):
    """Unwinds the script, which would otherwise serve for ever."""


class Reply(io.BytesIO):
    def write(self, data: Any) -> int:
        return super().write(data.encode() if isinstance(data, str) else data)

    def close(self) -> None:
        """It is yet to be read."""


def compiled(script: CodeType | str, file: str) -> CodeType:
    return compile(script, file, "exec") if isinstance(script, str) else script


class Exchange:
    """One request, handed to the first server that the script starts."""

    def __init__(self, file: str, request: bytes) -> None:
        self.file = file
        self.request = io.BytesIO(request)
        self.reply = Reply()
        self.servers: list[socketserver.BaseServer] = []
        self.handled = False
        self.error: BaseException | None = None

    def run(self, script: CodeType | str) -> None:
        self.replace_sockets()
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = self.file
        sys.argv = [self.file]
        try:
            exec(compiled(script, self.file), module.__dict__)
        except BaseException as error:
            # What a script does once its server has stopped is of no concern.
            if not self.handled:
                self.error = error
                return
        if not self.handled:
            self.handle(self.servers[-1] if self.servers else self.server_for(module))

    def server_for(self, module: ModuleType) -> socketserver.BaseServer:
        """For a script that leaves the serving to another file."""
        handlers = [it for it in vars(module).values() if isinstance(it, type) and hasattr(it, "do_POST")]
        if not handlers:
            raise Failure(f"{self.file}: the script starts no http.server, and has no class with a do_POST method")
        return http.server.HTTPServer(CLIENT, handlers[-1])

    def handle(self, server: socketserver.BaseServer) -> None:
        if self.handled:
            return
        self.handled = True
        try:
            server.RequestHandlerClass(None, CLIENT, server)
        except BaseException as error:
            self.error = error

    def replace_sockets(self) -> None:
        def create(server: Any, server_address: Any, RequestHandlerClass: Any, bind_and_activate: bool = True) -> None:
            socketserver.BaseServer.__init__(server, server_address, RequestHandlerClass)
            server.socket = SimpleNamespace(getsockname=lambda: server_address, setsockopt=nothing, close=nothing)
            server.server_name, server.server_port = server_address[:2]
            self.servers.append(server)

        def serve(server: Any, *_: object, **__: object) -> None:
            self.handle(server)
            raise Served

        def connect(handler: Any) -> None:
            handler.connection, handler.rfile, handler.wfile = None, self.request, self.reply

        def start(thread: Any) -> None:
            # There are no threads. One that only serves runs at once, and so ends the script.
            if getattr(thread._target, "__self__", None) in self.servers:
                thread.run()

        def nothing(*_: object) -> None:
            pass

        server = {"__init__": create, "serve_forever": serve, "handle_request": serve}
        replacements: dict[type, dict[str, object]] = {
            socketserver.TCPServer: server | dict.fromkeys(("server_activate", "server_close", "shutdown"), nothing),
            http.server.HTTPServer: {"server_bind": nothing},
            http.server.BaseHTTPRequestHandler: {"setup": connect, "finish": nothing, "log_request": nothing},
            threading.Thread: {"start": start, "join": nothing},
            # With the two aliases below, what Python 2's servers need.
            http.client.HTTPMessage: {"getheader": http.client.HTTPMessage.get},
        }
        for owner, methods in replacements.items():
            for method, replacement in methods.items():
                setattr(owner, method, replacement)
        sys.modules.update(BaseHTTPServer=http.server, SocketServer=socketserver)

    def response(self) -> str:
        if self.error is not None:
            raise Failure(describe(self.error, self.file))
        connection: Any = SimpleNamespace(makefile=lambda *_: io.BytesIO(self.reply.getvalue()))
        response = http.client.HTTPResponse(connection)
        try:
            response.begin()
            body = response.read().decode()
        except (http.client.HTTPException, ValueError) as error:
            cause = repr(error) if self.reply.getvalue() else "it must call send_response and end_headers"
            raise Failure(f"{self.file}: the handler sent no valid HTTP response: {cause}") from None
        if response.status != http.HTTPStatus.OK:
            is_page = body.startswith("<!DOCTYPE")
            raise Failure(f"HTTP {response.status}: {response.reason if is_page or not body else body}")
        return body


def check(script: CodeType | str, file: str) -> str:
    """Finds the faults that no environment could put right."""
    exchange = Exchange(file, b"")
    exchange.run(script)
    if isinstance(exchange.error, SyntaxError | ImportError):
        raise Failure(describe(exchange.error, file))
    return '["sync"]'


def serve(script: CodeType | str, file: str, post: str) -> str:
    """`post` is a line of JSON with `path` and `env`, then the body."""
    line, _, text = post.partition("\n")
    settings, body = json.loads(line), text.encode()
    os.environ.update(settings["env"])
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
    exchange = Exchange(file, f"POST {settings['path']} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
    exchange.run(script)
    return exchange.response()
