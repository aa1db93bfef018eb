"""A scripted stand-in for an OpenAI-compatible endpoint, on loopback."""

import json
import re
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


DROP = object()


def completion(text, finish_reason="stop", **message):
    """In the shapes of both APIs."""
    message = {"role": "assistant", "content": text} | message
    choice = {"message": message, "text": text, "finish_reason": finish_reason}
    return Response(body={"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})


def refusal(status, message="no", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(status, {"error": {"message": message}}, headers)


def listing(owner, model="m", **card):
    """The page /models."""
    return Response(body={"object": "list", "data": [{"id": model, "owned_by": owner} | card]})


def question_of(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def obeying_stops(body, text):
    return text[: min((text.index(stop) for stop in body.get("stop", ()) if stop in text), default=None)]


def doubles(body):
    """Doubles the question's last number, and gets it wrong for multiples of four."""
    number = int(re.findall(r"\d+", question_of(body))[-1])
    return f"The answer is {2 * number + (number % 4 == 0)}."


class Endpoint:
    """`script` gets a request's body, and gives text, a Response or DROP."""

    def __init__(self, script=doubles, address=("127.0.0.1", 0), tls=None):
        self.script = script
        # What GET answers, by path. Any other page is not found.
        self.pages = {}
        # By path, a function from the body of a POST to its Response.
        self.posted_pages = {}
        self.requests = []
        self.headers = []
        self.times = []
        self.most_in_flight = 0
        self.connections = set()
        # A script can wait for this, which is set when the test ends at the latest.
        self.released = threading.Event()
        self._in_flight = 0
        self._lock = threading.Lock()
        self._server = _Server(address, _Handler)
        self._server.endpoint = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        # On Linux this wakes the server, which otherwise notices only at its next poll.
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
        self._server.server_close()

    @property
    def asked(self):
        """How often each question was asked."""
        return Counter(map(question_of, self.requests))

    @property
    def in_flight(self):
        return self._in_flight

    def respond(self, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            self.times.append(time.monotonic())
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            reply = self.script(body)
        finally:
            with self._lock:
                self._in_flight -= 1
        return completion(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def process_request(self, request, client_address):
        self.endpoint.connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.endpoint.connections.discard(request)

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request all the time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(self.server.endpoint.pages.get(self.path, refusal(404, "no such page")))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if page := self.server.endpoint.posted_pages.get(self.path):
            self._send(page(body))
            return
        found = self.path == ("/v1/chat/completions" if "messages" in body else "/v1/completions")
        reply = (
            self.server.endpoint.respond(body, dict(self.headers)) if found else refusal(404, "no such path")
        )
        if reply is DROP:
            self.close_connection = True
            return
        self._send(reply)

    def _send(self, reply):
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(data), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
