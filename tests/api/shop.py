"""A shop's own web server, on another origin than ours, whose pages use the snippet of docs/script.md."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs" / "script.md").read_text()
SNIPPET = re.search(r"<script data-server[^>]*>\n(.*?)</script>", MANUAL, re.DOTALL)[1]


class Website:
    """Serves `pages`, by path. `policy` is their Content-Security-Policy."""

    def __init__(self, policy=None):
        self.pages = pages = {}

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = self.path.partition("?")[0]
                kind = "javascript" if path.endswith(".js") else "html"
                self.send_response(200 if path in pages else 404)
                self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
                if policy:
                    self.send_header("Content-Security-Policy", policy)
                self.end_headers()
                self.wfile.write(pages.get(path, "").encode())

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


def record_calls(tab):
    """A list that gains the events of each call that the Playwright page makes."""
    calls = []
    tab.on("request", lambda sent: "/v1/events" in sent.url and calls.append(json.loads(sent.post_data)))
    return calls
