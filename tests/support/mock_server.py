"""An OpenAI-compatible server on loopback that sends whatever a test asks."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    hangs: bool = False
    drops: bool = False
    drips: bool = False


def logprobs(*pairs):
    return [
        {"token": token, "logprob": value, "top_logprobs": [{"token": token, "logprob": value}]}
        for token, value in pairs
    ]


def chat(text="B", finish="stop", tokens=None, model="mock-1", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish,
        "logprobs": tokens and {"content": tokens},
    }
    usage = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}
    return Response(
        {"id": "1", "object": "chat.completion", "model": model, "choices": [choice], "usage": usage}
    )


def responses(text="B", tokens=None, part=None, **fields):
    content = [part or {"type": "output_text", "text": text, "logprobs": tokens or []}]
    output = [
        {"type": "reasoning", "summary": []},
        {"type": "message", "role": "assistant", "content": content},
    ]
    usage = {"input_tokens": 7, "output_tokens": 2}
    return Response({"model": "mock-1", "status": "completed", "output": output, "usage": usage, **fields})


def error(status, code=None, headers=None):
    body = {"error": {"message": "no", "type": code, "code": code}}
    return Response(body, status, {"retry-after-ms": "1"} if headers is None else headers)


class MockServer(ThreadingHTTPServer):
    """`script` is a list of responses, whose last repeats, or a function of the request's body."""

    request_queue_size = 256

    def __init__(self, keeps_alive=False):
        super().__init__(("127.0.0.1", 0), _KeepAliveHandler if keeps_alive else _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = [chat()]
        self.requests, self.headers = [], []
        self.ports = []
        self.closing, self.hung_up = threading.Event(), threading.Event()
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def respond(self, request, port):
        with self.lock:
            self.ports.append(port)
            self.requests.append(request)
            if callable(self.script):
                return self.script(request)
            return self.script[min(len(self.requests), len(self.script)) - 1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.headers.append(self.headers)
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        response = self.server.respond(request, self.client_address[1])
        if response.hangs:
            self.server.closing.wait()
        if response.hangs or response.drops:
            return
        if response.drips:
            self._drip(response.status)
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        headers = {"content-type": "application/json", "content-length": str(len(body)), **response.headers}
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _drip(self, status):
        self.send_response(status)
        self.end_headers()
        try:
            while not self.server.closing.wait(0.02):
                self.wfile.write(b"\n")
        except ConnectionError:
            self.server.hung_up.set()

    def log_message(self, *arguments):
        pass


class _KeepAliveHandler(_Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True


def echo(request):
    return chat(request["messages"][-1]["content"])
