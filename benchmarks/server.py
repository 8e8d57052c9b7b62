"""The stand-in behind a server that keeps connections open, as AWS does. moto's own closes each after one request."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread
from typing import Any
from unittest.mock import patch

from moto.core.request import Request
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Response

import hpc_warden_standin as standin


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def kept_alive(aws: standin.Aws, delay: float = 0) -> Iterator[None]:
    """Meanwhile, processes that are started call this server. Each reply takes `delay` seconds longer."""
    moto = DomainDispatcherApplication(create_backend_app)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            sent = EnvironBuilder(self.path, url, method=self.command, headers=list(self.headers.items()), data=body)
            environ = sent.get_environ()

            def fresh() -> dict[str, Any]:
                return environ | {"wsgi.input": BytesIO(body)}

            def ask_moto() -> tuple[int, dict[str, str], bytes]:
                reply = Response.from_app(moto.get_application(fresh()), fresh(), buffered=True)
                return reply.status_code, dict(reply.headers), reply.get_data()

            time.sleep(delay)
            status, headers, content = aws.gateway.handle(Request(fresh()), ask_moto)
            content = content.encode() if isinstance(content, str) else content
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": str(len(content))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = answer

    with _Server(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            with patch.dict(os.environ, AWS_ENDPOINT_URL=url):
                yield
        finally:
            server.shutdown()
