"""What replies cost, and the bound that a cap relies on."""

import base64
import io
import json

import pytest
from pypdf import PdfWriter

from schemalint.llm.pricing import tariff_for, tariff_from
from schemalint.llm.records import Price, Reply, Usage
from tests.providers.wire import ask, completion, request_for, served

RATES = {
    "input_cost_per_token": 4,
    "output_cost_per_token": 20,
    "cache_read_input_token_cost": 1,
    "cache_creation_input_token_cost": 5,
    "cache_creation_input_token_cost_above_1hr": 8,
    "output_cost_per_reasoning_token": 50,
    "input_cost_per_token_above_200k_tokens": 8,
    "input_cost_per_token_priority": 12,
    "output_cost_per_token_priority": 60,
    "provider_specific_entry": {"fast": 2},
    "max_input_tokens": 1_000_000,
    "max_output_tokens": 100,
}
TARIFF = tariff_from(RATES)
BY_THE_TOKEN = tariff_from({"max_input_tokens": 1_000_000}, Price(1, 0))


def pdf(pages):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    writer.write(file)
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({}, 400 + 200),
        ({"cache_read_tokens": 60}, 60 + 160 + 200),
        ({"cache_write_tokens": 60, "long_cache_write_tokens": 10}, 250 + 80 + 160 + 200),
        ({"reasoning_tokens": 4}, 400 + 200 + 120),
        ({"tiers": ["priority"], "cache_write_tokens": 100}, 1500 + 600),
        ({"tiers": ["standard", "fast"]}, 1200),
        ({"input_tokens": 300_000, "cache_write_tokens": 300_000}, 3_000_000 + 200),
    ],
)
def test_each_kind_of_token_has_its_price(usage, cost):
    assert TARIFF.cost(Usage(**{"input_tokens": 100, "output_tokens": 10, **usage})) == cost


def test_prices_listed_as_ranges():
    def tier(start, rate):
        return {"range": [start, 1e6], "input_cost_per_token": rate, "output_cost_per_token": rate}

    tariff = tariff_from({"tiered_pricing": [tier(0, 1), tier(32_000.0, 3)]})
    assert [tariff.cost(Usage(input_tokens=n)) for n in (32_000, 40_000)] == [32_000, 120_000]


@pytest.mark.slow
def test_cache_writes_are_paid_for_through_litellm():
    response = completion("anthropic")
    response.body["usage"] |= {
        "cache_creation_input_tokens": 1000,
        "cache_read_input_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 600, "ephemeral_1h_input_tokens": 400},
    }
    with served("anthropic", response) as (client, _):
        reply = ask(client)
    dollars = (11 * 3 + 600 * 3.75 + 400 * 6 + 500 * 0.3 + 7 * 15) / 1e6
    assert (reply.input_tokens, reply.cost) == (1511, pytest.approx(dollars))


@pytest.mark.slow
def test_reasoning_is_paid_for_through_litellm():
    response = completion("openai", tokens=(10, 100))
    response.body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 90}
    with served("dashscope/qwen-turbo", response) as (client, _):
        reply = ask(client)
        assert reply.cost == pytest.approx((10 * 0.05 + 10 * 0.2 + 90 * 0.5) / 1e6)
        request = request_for(client)
        assert client.worst_cost(request) > request["max_tokens"] * 0.5e-6


def test_the_bound_covers_the_dearest_way_to_use_a_request():
    body = {"n": 3, "service_tier": "priority", "system": [{"cache_control": {"ttl": "1h"}}]}
    read = len(json.dumps(body)) + 1000
    assert TARIFF.worst_cost(body, None) == read * 8 * 3 + 3 * 100 * 50 * 3


BIG = "A" * 2_000_000


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"type": "image_url", "image_url": {"url": "https://example.test/a.png"}}, 50_000),
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BIG}"}}, 50_000),
        ({"inlineData": {"mimeType": "image/png", "data": BIG}}, 50_000),
        ({"image": {"format": "png", "source": {"bytes": BIG}}}, 50_000),
        ({"type": "file", "file": {"file_data": f"data:application/pdf;base64,{pdf(3)}"}}, 180_000),
        ({"type": "document", "source": {"data": pdf(40)}}, 1_000_000),
        ({"type": "document", "source": {"data": pdf(1)[:40]}}, 1_000_000),
        ({"type": "input_file", "file_id": "file-1"}, 1_000_000),
        ({"type": "text", "text": "an image"}, 0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_attachment_is_bounded_by_what_it_is_and_not_by_its_bytes(part, tokens):
    bound = BY_THE_TOKEN.worst_cost({"messages": [{"content": [part]}]}, 1)
    assert tokens + 1000 < bound < tokens + 1100


def test_a_conversation_that_the_provider_holds_may_fill_the_window():
    assert BY_THE_TOKEN.worst_cost({"previous_response_id": "r"}, 1) > 1_000_000


@pytest.mark.parametrize(
    ("model", "url", "seller"),
    [
        ("gpt-4o-mini", "http://127.0.0.1:1", "openai"),
        ("gpt-4o-mini", "https://mine.openai.azure.com/", "azure"),
        ("ft:gpt-4o-mini-2024-07-18:acme::1", "", "openai"),
        ("openai/gpt-oss-20b", "https://api.groq.com/openai/v1", "groq"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "", "bedrock_converse"),
        ("openai/gpt-oss-20b", "http://127.0.0.1:1", None),
        ("simulated", "", None),
    ],
)
def test_a_price_is_found_by_the_name_on_the_wire(model, url, seller):
    tariff = tariff_for(model, url)
    assert (tariff and tariff.facts["litellm_provider"]) == seller


def test_a_reply_stored_by_the_first_release_loads():
    stored = {"text": "{}", "finish": "stop", "input_tokens": 3, "output_tokens": 1, "cost": None}
    assert TARIFF.cost(Reply(**stored, seconds=0.1)) == 32
