import json

import pytest

from schemalint.llm.secrets import hide_secrets

SECRET = "abc123def456ghi789"


@pytest.mark.parametrize(
    "metadata",
    [
        {"config": json.dumps({"search": {"api_key": SECRET}})},
        {"pat": f"Bearer {SECRET}"},
        {"login": f"Basic {SECRET}"},
        {"api_key_2": SECRET},
        {"apiKey2": SECRET},
        {"fallback": [f"sk-{SECRET}"]},
        {"headers": {"system": SECRET}},
    ],
)
def test_a_key_is_hidden_by_its_name_or_its_looks(metadata):
    shown = hide_secrets({"model": "m", "metadata": metadata})
    assert SECRET not in json.dumps(shown)
    assert shown["model"] == "m"


def test_what_only_resembles_a_key_is_shown():
    schema = {"type": "object", "properties": {"token": {"type": "string"}}}
    request = {
        "system": '{"token": "the word to classify"}',
        "guided_json": json.dumps(schema),
        "metadata": {"topic": "Basic information", "config": '{"region": "eu"}', "note": "{"},
    }
    assert hide_secrets(request) == request
