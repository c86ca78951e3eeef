"""The ways in which programs use a reply, and the edits that each rules out or leaves open."""

import pytest

from schemalint.targets.target import load_target
from schemalint.targets.variant import BrokenUse
from tests.targets.test_broken_uses import (
    ADD,
    CALLER,
    FILES,
    MOVE,
    NEW_LABEL,
    NULL,
    RAW,
    RELABEL,
    REMOVE,
    RENAME,
    SPEC,
    USER,
)

BROKEN = [
    (REMOVE, {"desk/a.py": CALLER + "import operator\nget=operator.attrgetter('rationale')\n"}),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "def f(t):\n    match classify(t):\n"
            "        case object(rationale=r): return r\n"
        },
    ),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "def f(t):\n"
            "    return classify(t).model_dump(include={'rationale'})\n"
        },
    ),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "def f(t):\n"
            "    return '%(rationale)s' % classify(t).model_dump()\n"
        },
    ),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "from string import Template\ndef f(t):\n"
            "    return Template('Why: $rationale').substitute(classify(t).model_dump())\n"
        },
    ),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "import pandas as pd\ndef f(ts):\n"
            "    return pd.DataFrame([classify(t).model_dump() for t in ts]).query("
            "'rationale != \"\"')\n"
        },
    ),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "def f(t):\n"
            "    return classify(t).model_copy(update={'rationale':'x'})\n"
        },
    ),
    (REMOVE, {"desk/a.py": CALLER + "def f(t):\n    x=classify(t)\n    x.rationale='a'\n"}),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "from pydantic import BaseModel\nclass Out(BaseModel):\n"
            "    rationale: str\ndef f(t):\n"
            "    return Out.model_validate(classify(t), from_attributes=True)\n"
        },
    ),
    (
        REMOVE,
        {
            "desk/a.py": CALLER + "from pydantic import BaseModel\nclass Out(BaseModel):\n"
            "    rationale: str\n@app.post('/', response_model=Out)\n"
            "def f(t):\n    return classify(t)\n"
        },
    ),
    (REMOVE, {"desk/a.py": CALLER + "@app.post('/')\ndef f(t):\n    return classify(t)\n"}),
    (
        REMOVE,
        {
            "tests/t.py": CALLER + "def test():\n"
            "    assert classify('').model_dump()=={'rationale':'x',"
            "'team':'billing','product':'a','refund':1}\n"
        },
    ),
    (
        REMOVE,
        {"tests/t.py": USER + "from functools import partial\nmk=partial(Ticket, rationale='x')\n"},
    ),
    (
        REMOVE,
        {
            "n.ipynb": '{"cells": [{"cell_type": "code", "metadata": {}, "outputs": [],'
            ' "execution_count": 1, "source": ["print(t.rationale)"]}],'
            ' "metadata": {}, "nbformat": 4, "nbformat_minor": 5}'
        },
    ),
    (REMOVE, {"q.sql": "select reply->>'rationale' from tickets"}),
    (REMOVE, {"run.sh": "python -m desk | jq .rationale"}),
    (REMOVE, {"mail.txt": "Why: {rationale}\n"}),
    (
        REMOVE,
        {
            "export.yaml": "columns:\n  - team\n  - rationale\n",
            "desk/a.py": CALLER + "import yaml\nC=yaml.safe_load(open('export.yaml'))\ndef f(t):\n"
            "    return [getattr(classify(t),c) for c in C['columns']]\n",
        },
    ),
    (REMOVE, {"main.go": 'type T struct { Why string `json:"rationale"` }'}),
    (REMOVE, {"README.md": ">>> classify('x').rationale\n'because'\n"}),
    (
        REMOVE,
        {
            "desk/a.py": USER + "class Sub(Ticket):\n    @field_validator('rationale')\n"
            "    def f(cls,v): return v\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": USER + "def f(c):\n"
            "    m=c.messages.create(tools=[{'name':'t',"
            "'input_schema':Ticket.model_json_schema()}])\n"
            "    return m.content[0].input['team']\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": USER + "def f(llm):\n"
            "    chain=prompt|llm|JsonOutputParser(pydantic_object=Ticket)\n"
            "    return chain.invoke({})['team']\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": USER + "import requests\ndef ask(t):\n"
            "    return requests.post(U,json={'format':Ticket.model_json_schema("
            ")}).json()['response']\ndef f(t):\n"
            "    return json.loads(ask(t))['team']\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": USER + "def f():\n"
            "    return Ticket.model_json_schema()['properties']['team']['enum']\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": USER + "def f(llm):\n"
            "    return llm.with_structured_output(Ticket.model_json_schema("
            ")).invoke('')['team']\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": USER + "import re\ndef f(c):\n"
            "    t=c.create(response_format=Ticket.model_json_schema("
            ")).choices[0].message.content\n"
            '    return re.search(r\'"team": "(\\w+)"\', t)[1]\n'
        },
    ),
    (
        RELABEL,
        {
            "desk/a.py": USER + "import requests\ndef ask(t):\n"
            "    return requests.post(U,json={'format':Ticket.model_json_schema("
            ")}).json()['response']\ndef f(t):\n"
            "    return json.loads(ask(t))['team']\n"
        },
    ),
    (RELABEL, {"desk/a.py": RAW + "    return data\n"}),
    (
        RENAME,
        {
            "desk/a.py": RAW + "    return data\n",
            "desk/b.py": "from desk.a import ask\nprint(ask(c,'')['team'])\n",
        },
    ),
    (NULL, {"desk/a.py": CALLER + "def f(ts):\n    return sum(classify(t).refund for t in ts)\n"}),
    (
        NULL,
        {
            "desk/a.py": CALLER + "def f(ts):\n"
            "    return sorted(map(classify,ts), key=lambda t: t.refund)\n"
        },
    ),
    (
        NULL,
        {
            "desk/a.py": "def f(t):\n    return t.refund > 5\n",
            "desk/b.py": CALLER + "from desk.a import f\nf(classify(''))\n",
        },
    ),
    (
        NULL,
        {
            "desk/a.py": CALLER + "from pydantic import BaseModel\nclass Row(BaseModel):\n"
            "    due: float\ndef f(t):\n"
            "    return Row(due=classify(t).refund)\n"
        },
    ),
    (
        NEW_LABEL,
        {
            "desk/a.py": CALLER + "def f(t):\n    match classify(t).team:\n"
            "        case 'billing': return 1\n"
            "        case 'returns': return 2\n"
            "        case _: raise ValueError\n"
        },
    ),
    (
        NEW_LABEL,
        {
            "desk/a.py": CALLER + "from enum import Enum\nclass Q(Enum):\n    B='billing'\n"
            "    R='returns'\ndef f(t):\n    return Q(classify(t).team)\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": CALLER + "import csv\ndef f(t,o):\n"
            "    csv.DictWriter(o,['rationale','team','product',"
            "'refund']).writerow(classify(t).model_dump())\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": CALLER + "class Row(Base):\n    team=Column(String)\ndef f(t):\n"
            "    return Row(**classify(t).model_dump())\n"
        },
    ),
]
UNHARMED = [
    (REMOVE, {"desk/a.py": "class Other:\n    rationale: str\n"}),
    (
        RENAME,
        {
            "desk/a.py": USER + "def f(llm):\n"
            "    return llm.with_structured_output(Ticket).invoke('').team\n"
        },
    ),
    (
        RENAME,
        {
            "desk/a.py": CALLER + "import json\nfor line in open('rows.jsonl'):\n"
            "    row=json.loads(line)\n"
            "    print(classify(row['text']).team==row['team'])\n"
        },
    ),
    (
        NULL,
        {
            "desk/a.py": CALLER + "def f(t):\n    x=classify(t)\n"
            "    return x.refund*2 if x.refund is not None else 0\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": USER + "import instructor\ndef f(c):\n"
            "    return c.chat.completions.create(response_model=Ticket,"
            "messages=[]).model_dump()\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": USER + "def f(c):\n"
            "    m=c.messages.create(tools=[{'input_schema':Ticket.model_json_schema()}])\n"
            "    return Ticket(**m.content[0].input)\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": USER + "import urllib.request\ndef ask(t):\n"
            "    with urllib.request.urlopen(U, json.dumps("
            "Ticket.model_json_schema()).encode()) as r:\n"
            "        return json.load(r)['response']\ndef f(t):\n"
            "    return Ticket.model_validate_json(ask(t))\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": USER + "def f(bedrock):\n"
            "    r=bedrock.invoke_model(body=json.dumps(Ticket.model_json_schema()))\n"
            "    return Ticket.model_validate(json.loads(r['body'].read())['out'])\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": CALLER + "@app.post('/')\ndef f(t):\n"
            "    return {'id':1, **classify(t).model_dump()}\n"
        },
    ),
    (
        ADD,
        {
            "desk/a.py": USER + CALLER + "@app.post('/', response_model=Ticket)\ndef f(t):\n"
            "    return classify(t)\n"
        },
    ),
    (ADD, {"desk/a.py": CALLER + "def f(t):\n    log.info('done', **classify(t).model_dump())\n"}),
    (
        ADD,
        {
            "desk/a.py": CALLER + "def f(t):\n    for k,v in classify(t).model_dump().items():\n"
            "        print(k,v)\n"
        },
    ),
    (MOVE, {"desk/a.py": CALLER + "def f(t):\n    x=classify(t)\n    return x.team, x.refund\n"}),
]


@pytest.mark.parametrize("edit, files", BROKEN)
def test_an_edit_that_breaks_a_use_gives_no_variant(project, edit, files):
    project.write(FILES | files)
    with pytest.raises(BrokenUse):
        load_target(SPEC).variant([edit])


@pytest.mark.parametrize("edit, files", UNHARMED)
def test_an_edit_that_breaks_nothing_changes_only_the_class(project, edit, files):
    project.write(FILES | files)
    assert [old.path.name for old, _ in load_target(SPEC).changes([edit])] == ["schemas.py"]
