"""A local server of chat completions that answers as a test tells it to."""

import json
import re
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return 200, {"choices": [{**choice, "finish_reason": finish_reason}], "usage": usage}


def counted(body, content, image_tokens=85, at_most=None):
    """With token counts that follow the request, as a real server's do."""
    has_image = not isinstance(body["messages"][-1]["content"], str)
    tokens = 8 + len(text_of(body)) // 4 + (image_tokens if has_image else 0)
    status, answer = completion(content)
    answer["usage"]["prompt_tokens"] = min(tokens, at_most or tokens)
    return status, answer


def error(status, message="No.", **fields):
    # The header keeps the waits short.
    return status, {"error": {"message": message, **fields}}, {"retry-after-ms": "1"}


def text_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.keys, self.paths = [], [], []
        self.asked = []
        """The number of each request's story."""
        self.script = lambda story, body: None
        """Gives (status, JSON or bytes or their generator[, headers]), or None for the usual."""
        self.lock = threading.Lock()

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # Clients time out and are killed.
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        found = re.search(r"Story (\d+)", text_of(body))
        story = found and int(found[1])
        with self.server.lock:
            self.server.bodies.append(body)
            self.server.keys.append(self.headers["Authorization"])
            self.server.paths.append(self.path)
            self.server.asked.append(story)
        status, answer, *headers = self.server.script(story, body) or completion(f"Photo {story}.")
        if isinstance(answer, dict | list):
            answer = json.dumps(answer).encode()
        parts, length = ([answer], len(answer)) if isinstance(answer, bytes) else (answer, 10**6)
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": length}
        for name, value in {**usual, **(headers[0] if headers else {})}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in parts:
            self.wfile.write(part)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
