"""As much of the Hugging Face hub's API as streaming a dataset takes, served from folders."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" * 6 + "c0de"
_ROUTE = re.compile(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)/[^/]+/?(.*))?")


def _described(folder, path):
    name = path.relative_to(folder).as_posix()
    kind, size = ("directory", 0) if path.is_dir() else ("file", path.stat().st_size)
    return {
        "type": kind,
        "path": name,
        "size": size,
        "oid": hashlib.sha1(name.encode()).hexdigest(),
    }


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        if self.command == "GET":
            self.server.requests.append((url.path, self.headers["Authorization"]))
        route = _ROUTE.fullmatch(unquote(url.path))
        if route is None or route[1] not in self.server.repositories:
            return self.send(404, b"", {"X-Error-Code": "RepoNotFound"})
        name, action, rest = route.groups()
        folder = self.server.repositories[name]
        path = folder / (rest or "")
        if not path.exists():
            return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})
        if action == "resolve":
            return self.send_file(path.read_bytes())
        if action == "tree":
            paths = path.rglob("*") if "recursive=true" in url.query.lower() else path.iterdir()
            document = [_described(folder, each) for each in paths]
        elif action == "paths-info":
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            paths = (folder / each for each in form["paths"])
            document = [_described(folder, each) for each in paths if each.exists()]
        else:
            document = {"id": name, "sha": COMMIT}
        return self.send(200, json.dumps(document).encode(), {})

    do_GET = do_HEAD = do_POST = answer

    def send_file(self, content):
        headers = {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if wanted is None:
            return self.send(200, content, headers)
        return self.send(206, content[int(wanted[1]) : int(wanted[2]) + 1], headers)

    def send(self, status, body, headers):
        self.send_response(status)
        for name, value in {
            "X-Repo-Commit": COMMIT,
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(repositories):
    """Yield the address, and a list that fills with each GET's path and authorisation."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.repositories, server.requests = repositories, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.requests
        finally:
            server.shutdown()
