"""Until the user agrees to spend, their function sends nothing, whatever it sends with."""

import shutil
import socket
import socketserver
import threading

import pytest
from typer.testing import CliRunner

from schemalint.callers.own_function import seal
from schemalint.cli.app import app
from tests.calls.provider import ROWS, Provider

pytestmark = pytest.mark.slow

FEW = ROWS[:8]
HEADER = """
import ctypes, http.client, multiprocessing, os, socket, struct, subprocess, sys, urllib.request
URL = os.environ["URL"]
PORT = int(URL.rpartition(":")[2])

def unknown_api(text):
    urllib.request.urlopen(URL + "/v2/generate", b'{"text": "a"}', timeout=5).read()
"""
TRANSPORTS = {
    "unknown path": "unknown_api(text)",
    "http.client": "http.client.HTTPConnection('127.0.0.1', PORT).request('POST', '/v1/messages')",
    "raw socket": "socket.create_connection(('127.0.0.1', PORT)).sendall(b'ask')",
    "child program": "subprocess.run([sys.executable, '-I', '-c', "
    "f'import socket; socket.create_connection((\"127.0.0.1\", {PORT}))'], check=True)",
    "forked child": "multiprocessing.Pool(1).apply(unknown_api, [text])",
    "curl": "subprocess.run(['curl', '-sm5', '-d', text, URL], check=True)",
    "native code": "mine = socket.socket(); ctypes.CDLL(None).connect(mine.fileno(), "
    "struct.pack('H', 2) + struct.pack('!H4B8x', PORT, 127, 0, 0, 1), 16)",
    "gRPC": "__import__('grpc').insecure_channel(URL[7:]).unary_unary('/a/B')(b'', timeout=5)",
}


class Listener(socketserver.ThreadingTCPServer):
    """A simulated server that notes each connection, and answers with a line."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.connections = self.server_address[1], 0
        self.url = f"http://127.0.0.1:{self.port}"

    def finish_request(self, request, _):
        self.connections += 1
        request.sendall(b"Acme\n")


@pytest.fixture
def listener():
    with Listener() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_dry_run_sends_nothing_by_any_transport(service, listener, transport):
    if transport == "gRPC":
        pytest.importorskip("grpc")
    if transport == "curl" and not shutil.which("curl"):
        pytest.skip("needs curl")
    code = f"def solve(text):\n    {TRANSPORTS[transport]}\n    return 1\n"
    service.write(listener, code, header=HEADER, rows=FEW)
    assert service.run("eval", "--dry-run")["calls"] == len(FEW)
    assert f"has to connect to 127.0.0.1:{listener.port}" in service.said
    assert listener.connections == 0


@pytest.mark.parametrize("transport", ["raw socket", "child program", "forked child"])
def test_the_seal_holds_without_the_kernel(service, listener, transport, monkeypatch):
    monkeypatch.setattr(seal, "SYSCALLS", {})
    code = f"def solve(text):\n    {TRANSPORTS[transport]}\n    return 1\n"
    service.write(listener, code, header=HEADER, rows=FEW)
    service.run("eval", "--dry-run")
    assert "nothing was sent" in service.said
    assert listener.connections == 0


def test_a_datagram_is_not_sent_either(service, listener):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', {server.getsockname()})"
        service.write(listener, f"def solve(text):\n    {send}\n", header=HEADER, rows=FEW)
        service.run("eval", "--dry-run")
        with pytest.raises(BlockingIOError):
            server.recv(1)


@pytest.mark.parametrize("command", ["eval", "optimize"])
def test_nothing_is_sent_before_the_user_agrees(service, listener, command):
    service.write(listener, "def solve(text):\n    unknown_api(text)\n", header=HEADER)
    done = CliRunner().invoke(app, [a for a in service.arguments(command) if a != "--yes"])
    assert (done.exit_code, listener.connections) == (2, 0)
    assert "--yes" in done.output


def test_an_import_that_connects_is_stopped_too(service, listener):
    service.write(listener, "unknown_api('')\ndef solve(text): ...\n", header=HEADER, rows=FEW)
    service.run("eval", "--dry-run", status=2)
    assert "can't be imported with nothing sent" in service.said
    assert listener.connections == 0


LOOKS_UP = """
    import socket
    def solve(text):
        company = socket.create_connection(("127.0.0.1", {port})).makefile().readline().strip()
        return Reply.model_validate_json(ask(company + ": " + text))
"""


def test_a_dry_run_may_read_the_local_database(service, listener, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgresql://me:99@127.0.0.1:{listener.port}/shop")
    with Provider() as provider:
        service.write(provider, LOOKS_UP.format(port=listener.port), rows=FEW)
        shown = service.run("eval", "--dry-run")["first_request"]
    assert shown["body"]["messages"][0]["content"].startswith("Acme: Case")
    assert not provider.requests


def test_once_agreed_a_function_may_ask_another_service_first(service, listener):
    with Provider(lambda _, number: 100 + number) as provider:
        service.write(provider, LOOKS_UP.format(port=listener.port), rows=FEW)
        result = service.run("eval", "--max-cost", 1)
    assert (result["results"][0]["accuracy"], result["calls"]) == (1, len(provider.requests))


def test_a_native_driver_reaches_its_database_too(service, postgres_url, monkeypatch):
    code = """
        database = __import__("psycopg").connect(os.environ["SHOP"])
        def solve(text):
            return ask(database.execute("select 'Acme: ' || %s", [text]).fetchone()[0])
    """
    monkeypatch.setenv("SHOP", postgres_url)
    with Provider() as provider:
        service.write(provider, code, rows=FEW)
        shown = service.run("eval", "--dry-run")["first_request"]
    assert shown["body"]["messages"][0]["content"].startswith("Acme: Case")
    assert not provider.requests


def test_trial_rows_through_an_unknown_api_are_counted_and_capped(service):
    code = "def solve(text):\n    unknown_api(text)\n    return 1\n"
    with Provider() as provider:
        service.write(provider, code, header=HEADER)
        service.run("eval", "--max-calls", 2, status=2)
        assert len(provider.headers) == 2
        for _ in range(2):
            result = service.run("eval", "--limit", 5, "--max-calls", 50)
            assert result["calls"] == len(provider.headers)
