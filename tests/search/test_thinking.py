"""Searches on models that think before they reply, or that refuse to show their thinking."""

import json

import pytest

from tests.direct import DirectClient, quick_subject_of, search
from tests.simulated import schema_in
from tests.worlds import WORLDS, is_proposal, thought

pytestmark = pytest.mark.slow


class Thinker(DirectClient):
    async def send(self, request):
        return (await super().send(request)).model_copy(update={"reasoning_tokens": 500})


def schemas_sent(client):
    return [schema_in(request) for request in client.requests if not is_proposal(request)]


def test_reasoning_tokens_and_not_the_name_steer_calls_away_from_a_reasoning_field(tmp_path):
    world = WORLDS["all-equal"](0)
    plain, thinker = DirectClient(world.answer), Thinker(world.answer)
    plain.model = "o3"
    origins, shares = [], []
    for client in plain, thinker:
        result = search(quick_subject_of(world, tmp_path), world.rows(), client, max_calls=200)
        origins.append({row.origin for row in result.leaderboard})
        shares.append(sum(bool(thought(each["properties"])) for each in schemas_sent(client)))
    assert ["obvious" in each for each in origins] == [True, False]
    assert shares[1] < shares[0] / 2


@pytest.mark.parametrize("model", ["claude-opus-5-5", "openrouter/anthropic/claude-opus-5.5"])
def test_a_claude_that_refuses_a_reasoning_field_is_asked_for_an_explanation(model, tmp_path):
    world = WORLDS["no-reasoning"](0)
    client = DirectClient(world.answer)
    client.model = model
    result = search(quick_subject_of(world, tmp_path), world.rows(), client, max_calls=600)
    assert thought(result.json_schema["properties"])
    sent = json.dumps(schemas_sent(client))
    assert "explanation" in sent
    assert not any(words in sent for words in ("reasoning", "chain_of_thought", "step by step"))
