"""Serves a mock platform on the loopback interface."""

import threading
from contextlib import contextmanager

from werkzeug.serving import WSGIRequestHandler, make_server


class SilentRequestHandler(WSGIRequestHandler):
    def log_request(self, *_):
        pass


@contextmanager
def serve_wsgi_app(application):
    """Serve `application` in a thread, and yield its base URL without a trailing slash."""
    server = make_server(
        "127.0.0.1", 0, application, threaded=True, request_handler=SilentRequestHandler
    )
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
