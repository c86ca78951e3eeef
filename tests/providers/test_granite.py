"""Converting and serving models of Granite's and SmolLM3's kinds, with tiny random weights."""

import asyncio
import json
import re
import socket
import sys
import time
from subprocess import PIPE, Popen
from urllib.parse import urlsplit

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from schemalint.llm.client import open_client
from schemalint.llm.embedded import model_files
from schemalint.llm.embedded.prefix_cache import PrefixCache
from schemalint.llm.endpoint import FatalProviderError
from schemalint.llm.records import Mode

WIDTH = 64
CONFIG = {
    "model_type": "granite",
    "attention_multiplier": 0.015625,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.25,
    "logits_scaling": 8.0,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "max_position_embeddings": 16384,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_hidden_layers": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e7,
    "vocab_size": 258,
}
TEMPLATE = (
    '{{ "Today\'s Date: " + strftime_now(\'%B %d, %Y\') + ".\nBe brief." }}'
    "{% for message in messages %}{{ message['role'] + ': ' + message['content'] }}{% endfor %}"
)


def tiny_granite(folder):
    """A checkpoint in two shards, with a token for each byte."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = ["<|end_of_text|>", *map(chr, [*printable, *range(256, 324)]), "ab"]
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": 0, "content": tokens[0], "special": True}],
        "model": {"vocab": {text: at for at, text in enumerate(tokens)}, "merges": [["a", "b"]]},
    }
    settings = {
        "config": CONFIG,
        "tokenizer": tokenizer,
        "tokenizer_config": {"chat_template": TEMPLATE},
    }
    for name, content in settings.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    square = [f"self_attn.{x}_proj" for x in "qkvo"] + [
        f"mlp.{x}_proj" for x in ("gate", "up", "down")
    ]
    shards = [
        {"embed_tokens": (258, WIDTH), **{f"layers.0.{name}": (WIDTH, WIDTH) for name in square}},
        dict.fromkeys(
            ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"], WIDTH
        ),
    ]
    rng = np.random.default_rng(0)
    for number, shapes in enumerate(shards):
        tensors = {
            f"model.{name}.weight": rng.normal(size=shape).astype(ml_dtypes.bfloat16)
            for name, shape in shapes.items()
        }
        save_file(tensors, folder / f"model-{number}.safetensors")
    return folder


@pytest.fixture
def converted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(model_files, "_download", lambda repo: tiny_granite(tmp_path))
    path = model_files.gguf_file("acme/tiny", lambda notice: None)
    monkeypatch.delattr(model_files, "_download")  # from now on it is found in the cache
    return path


def test_the_conversion(converted, tmp_path):
    assert converted == model_files.gguf_file("acme/tiny", print)
    reader = gguf.GGUFReader(converted)
    settings = {name: field.contents() for name, field in reader.fields.items()}
    scales = ["attention.scale", "embedding_scale", "residual_scale", "logit_scale"]
    assert [settings[f"granite.{name}"] for name in scales] == [0.015625, 12, 0.25, 8]
    assert settings["tokenizer.ggml.pre"] == "refact"
    assert settings["tokenizer.chat_template"].startswith('{{ "Be brief." }}')

    tensors = {tensor.name: tensor for tensor in reader.tensors}
    names = ["token_embd.weight", "blk.0.attn_q.weight", "output_norm.weight"]
    assert [tensors[name].tensor_type.name for name in names] == ["Q8_0", "Q4_0", "F32"]
    query = gguf.dequantize(tensors[names[1]].data, tensors[names[1]].tensor_type)
    original = load_file(tmp_path / "model-0.safetensors")["model.layers.0.self_attn.q_proj.weight"]
    # The second half of each head is interleaved with the first.
    np.testing.assert_allclose(query[:4], original[[0, 16, 1, 17]].astype(float), atol=0.4)


@pytest.mark.slow
def test_llama_cpp_serves_it_under_a_grammar(converted):
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    schema |= {"additionalProperties": False}

    async def ask_all(client):
        requests = [client.build(schema, "A", Mode.JSON_SCHEMA, None, f"{n}?") for n in range(3)]
        return await asyncio.gather(*map(client.send, requests))

    with open_client("local/acme/tiny") as client:
        assert all(json.loads(reply.text)["a"] in (1, 2) for reply in asyncio.run(ask_all(client)))


@pytest.mark.slow
def test_long_requests_are_read_whole_among_short_ones(converted):
    lengths = [10] * 8 + [3000, 10, 5000] + [10] * 8

    async def ask_all(client):
        requests = (
            client.build({"const": 1}, "A", Mode.JSON_SCHEMA, None, "x" * n) for n in lengths
        )
        return await asyncio.gather(*map(client.send, requests))

    with open_client("local/acme/tiny") as client:
        replies = asyncio.run(ask_all(client))
    assert {reply.text for reply in replies} == {"1"}
    assert len({r.input_tokens - n for r, n in zip(replies, lengths, strict=True)}) == 1


@pytest.mark.slow
def test_each_model_has_a_process_that_ends_with_its_parent(converted):
    code = (
        "from schemalint.llm.embedded.server import LocalModel\n"
        "models = [LocalModel('local/acme/tiny', print) for _ in range(2)]\n"
        "for model in models:\n"
        "    model.start()\n"
        "    print(model.access[0], model._process.pid, flush=True)\n"
        "input()"
    )
    with Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE, text=True) as parent:
        addresses, pids = zip(*(parent.stdout.readline().split() for _ in range(2)), strict=True)
        assert len({parent.pid, *map(int, pids)}) == 3
        parent.kill()
    for address in addresses:
        with pytest.raises(ConnectionError):
            for _ in range(600):
                socket.create_connection(("127.0.0.1", urlsplit(address).port)).close()
                time.sleep(0.05)


@pytest.mark.parametrize("tokens, at_once", [(10, 4), (400, 2), (9000, 1)])
def test_requests_wait_for_room_in_the_context(tokens, at_once, monkeypatch):
    cache, busy, most = PrefixCache(4, 1000, "key"), set(), []
    monkeypatch.setattr(cache, "_post", lambda url, body: asyncio.sleep(0))

    async def ask():
        async with cache.slot_for({"messages": [{"role": "user", "content": "x"}]}, tokens) as slot:
            busy.add(slot)
            await asyncio.sleep(0.01)
            most.append(len(busy))
            busy.remove(slot)

    async def ask_all():
        await asyncio.gather(*(ask() for _ in range(6)))

    asyncio.run(ask_all())
    cache.close()
    assert (len(most), max(most)) == (6, at_once)


CHOICE = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
CHOICE |= {"additionalProperties": False}


def choose(client, effort=None):
    request = client.build(CHOICE, "A", Mode.JSON_SCHEMA, "Choose.", "Which?", effort=effort)
    return asyncio.run(client.send(request))


@pytest.mark.slow
def test_a_server_that_died_starts_again(converted):
    with open_client("local/acme/tiny") as client:
        first = choose(client)
        client._server._process.kill()
        client._server._process.wait()
        assert choose(client).text == first.text


@pytest.mark.slow
def test_a_model_that_cannot_think_refuses_an_effort(converted):
    with open_client("local/acme/tiny") as client, pytest.raises(FatalProviderError) as refusal:
        choose(client, "low")
    assert "no switch for thinking" in str(refusal.value)


def tiny_smollm3(folder):
    """Its chat template is in a file of its own, and has a switch for thinking."""
    tokenizer = json.loads((tiny_granite(folder) / "tokenizer.json").read_text())
    tokenizer["pre_tokenizer"] = {"pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]}
    tags = {255: "<think>", 256: "</think>"}
    tokenizer["added_tokens"] += [
        {"id": n, "content": x, "special": False} for n, x in tags.items()
    ]
    config = CONFIG | {"model_type": "smollm3"}
    for name, content in {"tokenizer": tokenizer, "config": config, "tokenizer_config": {}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}[{{ m.role }}]{{ m.content }}[end]{% endfor %}"
        "{% if add_generation_prompt %}[assistant]"
        "{% if not enable_thinking %}<think>\n\n</think>\n{% endif %}{% endif %}"
    )
    return folder


@pytest.mark.slow
def test_thinking_comes_ahead_of_the_reply_and_the_effort_limits_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(model_files, "_download", lambda repo: tiny_smollm3(tmp_path))
    with open_client("local/acme/thinker", max_tokens=20) as client:
        off, on = choose(client, "none"), choose(client, "minimal")
    assert off.output_tokens < on.output_tokens <= off.output_tokens + 128 + 4
    for reply in off, on:
        assert re.search(r'\{"a": [12]\}$', reply.text), reply
