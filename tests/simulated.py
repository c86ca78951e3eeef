"""A simulated OpenAI-style provider on loopback.

    with SimulatedProvider(lambda body: {"answer": 4}) as provider:
        ... --model openai/simulated --api-base provider.url, with any OPENAI_API_KEY ...

`answer(body)` returns the reply's text, a dict to send as JSON, a `Completion`, or calls to
tools as a list of (name, arguments).
`fault(number, body)` returns a `Fault` or None for each request, numbered from 1.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "openai/simulated"


@dataclass
class Completion:
    text: str | None
    finish: str = "stop"
    refusal: str | None = None
    no_choices: bool = False
    calls: list | None = None


@dataclass
class Fault:
    status: int
    message: str = "simulated fault"
    retry_after: float | None = None
    delay: float = 0.0


def user_text(body):
    """The last user message."""
    return [message for message in body["messages"] if message["role"] == "user"][-1]["content"]


def schema_in(body):
    """The JSON Schema of a `json-schema` or tool request, or None."""
    if "tools" in body:
        return body["tools"][0]["function"].get("parameters")
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def offers_tools(body):
    """The tools of a request that leaves the choice among several to the model."""
    return body["tools"] if len(body.get("tools", ())) > 1 else None


class SimulatedProvider:
    def __init__(self, answer, latency=0.0, fault=None):
        self.answer = answer
        self.latency = latency
        self.fault = fault
        self.requests = []  # every body, in order of arrival
        self.times = []  # when each arrived, by time.monotonic()
        self.answered = []  # the bodies that got a 200
        self.input_tokens = 0  # billed so far
        self.output_tokens = 0
        self.most_in_flight = 0
        self._in_flight = 0
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def respond(self, body):
        """The status, headers and JSON body for one request."""
        with self._lock:
            self.requests.append(body)
            self.times.append(time.monotonic())
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
            fault = self.fault and self.fault(len(self.requests), body)
        time.sleep(fault.delay if fault else self.latency)
        with self._lock:
            self._in_flight -= 1
            if not fault:
                return 200, {}, self._complete(body)
        headers = {} if fault.retry_after is None else {"Retry-After": f"{fault.retry_after:g}"}
        return fault.status, headers, {"error": {"message": fault.message, "type": "simulated"}}

    def _complete(self, body):
        answer = self.answer(body)
        if offers_tools(body) and isinstance(answer, list):
            answer = Completion(None if answer else "No tool is needed.", calls=answer)
        if not isinstance(answer, Completion):
            answer = Completion(answer if isinstance(answer, str) else json.dumps(answer))
        input_tokens = (
            len(json.dumps([body["messages"], offers_tools(body) or schema_in(body)])) // 4
        )
        output_tokens = len(answer.text or answer.refusal or "") // 4 + 1
        self.answered.append(body)
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        return {
            "id": f"simulated-{len(self.answered)}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [] if answer.no_choices else [_choice(body, answer)],
            "usage": {
                "prompt_tokens": input_tokens,
                "completion_tokens": output_tokens,
                "total_tokens": input_tokens + output_tokens,
            },
        }


def _choice(body, answer):
    message = {"role": "assistant", "content": answer.text}
    finish = answer.finish
    if answer.refusal:
        message["refusal"] = answer.refusal
    elif answer.calls is not None:
        for number, (name, given) in enumerate(answer.calls):
            function = {
                "name": name,
                "arguments": given if isinstance(given, str) else json.dumps(given),
            }
            call = {"id": f"call-{number}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
    elif "tools" in body and answer.text is not None:
        function = {"name": body["tools"][0]["function"]["name"], "arguments": answer.text}
        call = {"id": "call-1", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
        finish = "tool_calls" if finish == "stop" else finish
    return {"index": 0, "message": message, "finish_reason": finish}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client timed out, or was killed
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers, reply = self.server.provider.respond(body)
        payload = json.dumps(reply).encode()
        self.send_response(status)
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(payload))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
