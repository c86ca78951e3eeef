"""The embedded model. Some tests run the real 135M model, fetching it if need be."""

import asyncio
import json
import socket
from typing import Literal
from urllib.parse import urlsplit

import pytest
from pydantic import BaseModel, Field, RootModel

from schemalint.callers.replies import read_reply
from schemalint.errors import SchemalintError
from schemalint.llm.client import open_client
from schemalint.llm.embedded import gguf_conversion, model_files
from schemalint.llm.embedded import server as local_model
from schemalint.llm.endpoint import FatalProviderError, RequestRejected
from schemalint.llm.records import Mode, Price
from tests.providers.test_granite import tiny_granite
from tests.providers.wire import request_for, variant_of

SMALL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


class Capital(BaseModel):
    city: str = Field(max_length=12)
    size: Literal["big/old", "small"]


class Legs(BaseModel):
    legs: int


class City(BaseModel):
    city: str


@pytest.mark.slow
def test_the_real_model(capfd):
    variant = variant_of(Capital)
    shots = [("The capital of Italy?", {"city": "Rome", "size": "big/old"})]

    async def send(client, mode, country, schema=variant.json_schema):
        request = client.build(schema, "Capital", mode, None, f"The capital of {country}?", shots)
        return read_reply(await client.send(request), mode, variant)

    async def run(client):
        both = [send(client, Mode.JSON_SCHEMA, country) for country in ("France", "Japan")]
        assert [each.values["city"] for each in await asyncio.gather(*both)] == ["Paris", "Tokyo"]
        for mode in (Mode.STRICT_TOOL, Mode.REGEX):
            assert (await send(client, mode, "France")).failure is None
        with pytest.raises(RequestRejected, match="can't enforce"):
            await send(client, Mode.JSON_SCHEMA, "Peru", {"type": "string", "pattern": "(?=a)b"})

    with open_client(SMALL) as client:
        asyncio.run(run(client))
        port = urlsplit(client._server.access[0]).port
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("model", "mode", "answer", "expected"),
    [
        (Legs, Mode.REGEX, {"legs": 4}, "legs: 4"),
        (City, Mode.REGEX, {"city": "Rome"}, "city: Rome"),
        (RootModel[int], Mode.JSON_SCHEMA, 4, "4"),
    ],
)
@pytest.mark.slow
def test_the_real_model_can_stop_after_an_open_ended_value(model, mode, answer, expected):
    schema, shots = variant_of(model).json_schema, [("Again.", answer)] * 3
    with open_client(SMALL) as client:
        reply = asyncio.run(client.send(client.build(schema, "A", mode, None, "Again.", shots)))
    assert (reply.text, reply.finish) == (expected, "stop")


@pytest.mark.slow
def test_the_real_model_calls_a_tool():
    city = variant_of(City).json_schema
    names = ["get_weather", "find_hotel", "book_train"]
    tools = [{"type": "function", "function": {"name": x, "parameters": city}} for x in names]
    with open_client(SMALL) as client:
        request = client.build(tools, "tools", Mode.TOOL, None, "Is it raining in Oslo?")
        calls = asyncio.run(client.send(request)).calls
    assert calls[0] == ("get_weather", '{"city": "Oslo"}')


@pytest.mark.parametrize("mode", Mode)
def test_every_mode_is_built_for_free_without_fetching(mode, monkeypatch):
    monkeypatch.delattr(local_model, "gguf_file")
    with open_client("local") as client:
        request = request_for(client, mode)
        assert (client.price, client.worst_cost(request)) == (Price(0, 0), 0)
    system = request["messages"][0]["content"]
    assert system.index("why") < system.index("steps") < system.index("answer")
    assert ("extra_body" in request) is (mode not in (Mode.PROMPT, Mode.PLAIN, Mode.TEXT))


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(local_model, "find_spec", lambda name: None)
    with pytest.raises(SchemalintError, match=r"install .* '\.\[local\]'"), open_client("local"):
        pass


@pytest.mark.parametrize("content", [b"", b"not a model", b"GGUF\x03\0\0\0" + b"\x01" * 9])
def test_a_file_that_is_no_model(tmp_path, content, capfd):
    path = tmp_path / "broken.gguf"
    path.write_bytes(content)
    with (
        open_client(f"local/{path}") as client,
        pytest.raises(FatalProviderError, match=r"broken\.gguf"),
    ):
        client.prepare()
    assert capfd.readouterr() == ("", "")


def test_another_architecture_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(SchemalintError, match=r"local/PATH\.gguf"):
        gguf_conversion.family_of(tmp_path, "acme/other")


def test_a_failed_conversion_leaves_nothing_behind(tmp_path, monkeypatch):
    def fill_the_disk(folder, target, family):
        target.write_bytes(b"GGUF")
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(model_files, "_download", lambda repo: tiny_granite(tmp_path))
    monkeypatch.setattr(gguf_conversion, "convert", fill_the_disk)
    with pytest.raises(SchemalintError, match="No space left"):
        model_files.gguf_file("acme/tiny", lambda notice: None)
    assert list((tmp_path / "schemalint").iterdir()) == []
