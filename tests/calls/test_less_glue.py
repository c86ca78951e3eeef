"""A function is measured as it is written, and a dry run says what its request lost."""

import json
from types import SimpleNamespace
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from schemalint.callers.own_function.answers import lost_on_the_way
from schemalint.callers.own_function.processes import OwnRequest
from schemalint.llm.wire_formats import format_of
from schemalint.targets.target import target_of
from tests.calls.provider import ROWS, Provider

FEW = ROWS[:6]
FROM_THE_REPLY = "does not hold answer, so that is scored in the model's last reply"


@pytest.fixture
def provider():
    with Provider(lambda properties, number: 100 + number) as provider:
        yield provider


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    [
        "ask('Restate ' + text, None); return {'report': f'**Total**: {reply.answer}'}",
        "return f'The answer is {reply.answer}.'",
        "print(reply)",
    ],
)
def test_a_result_without_the_labelled_fields_is_scored_by_the_reply(service, provider, ending):
    code = f"""
        def create(model):
            def node(text):
                reply = Reply.model_validate_json(ask(text, model=model))
                {ending}
            return node
        solve = create("gpt-4o-mini")
    """
    service.write(provider, code, rows=FEW)
    assert service.cell()["accuracy"] == 1
    assert service.said.count(FROM_THE_REPLY) == 1


@pytest.mark.slow
def test_a_function_that_withholds_some_answers_is_scored_by_its_own(service, provider):
    code = """
        def solve(text):
            answer = Reply.model_validate_json(ask(text)).answer
            return {103: None, 104: {"error": "too high"}, 105: "I can't say."}.get(answer, answer)
    """
    service.write(provider, code, rows=FEW)
    assert service.cell()["accuracy"] == 0.5
    assert FROM_THE_REPLY not in service.said


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "def solve(llm, memory):\n    def node(text):\n        return ask(text)\n    return node",
        "def solve(text):\n    return __import__('functools').partial(ask, text)",
    ],
)
def test_a_factory_is_called_one(service, provider, code):
    service.write(provider, code, rows=FEW)
    service.run("eval", status=2)
    assert "solve returns a function, so it is a factory" in service.said
    assert "Traceback" not in service.said


@pytest.mark.slow
def test_a_dry_run_names_what_the_request_lost(service, provider):
    schema = """
from pydantic import BaseModel, Field
class Reply(BaseModel):
    answer: int = Field(description="The total, in cents.", ge=0)
class Bare(BaseModel):
    answer: int
"""
    code = "from schemas import Bare\ndef solve(text):\n    return ask(text, Bare)"
    service.write(provider, code, schema=schema, rows=FEW)
    service.run("eval", "--dry-run")
    assert "the description of Reply.answer; minimum 0 of Reply.answer." in service.said
    assert not provider.requests


class Line(BaseModel):
    """One line of the order."""

    unit: Literal["kg", "piece"] = Field(description="Die Maßeinheit,\nas printed.")
    count: int = Field(ge=1)
    parts: list["Line"]


class Order(BaseModel):
    lines: list[Line] = Field(max_length=5)
    note: str | None


def lost(prompt="Hello", schema=None):
    body = {"model": "a", "messages": [{"role": "user", "content": prompt}]}
    if schema:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    seen = SimpleNamespace(body=body, url="/v1/chat/completions", number=0, headers=[])
    request = OwnRequest(None, seen, format_of(body, seen.url))
    return lost_on_the_way(target_of(Order).variant(), request)


def test_each_kind_of_loss_is_named_at_any_depth():
    schema = Order.model_json_schema()
    line = schema["$defs"]["Line"]
    del schema["properties"]["note"], schema["properties"]["lines"]["maxItems"], line["description"]
    line["properties"]["unit"] = {"enum": ["kg"]}
    line["properties"]["count"] = {"type": "integer", "description": "{minimum: 1}"}
    assert lost(schema=schema)[:5] == [
        "the description of Order.lines",
        "maxItems 5 of Order.lines",
        "the description of Order.lines.unit",
        "the label 'piece' of Order.lines.unit",
        "minimum 1 of Order.lines.count (it is only described)",
    ]
    assert lost(schema=schema)[-1] == "the field Order.note"


def test_nothing_is_lost_from_a_whole_schema_or_by_an_earlier_step():
    schema = Order.model_json_schema()
    assert lost(schema=schema) == lost(json.dumps(schema, indent=2)) == lost("Restate this") == []
    assert "the field Order.lines.unit" in lost("Answer with the keys lines and note")
