"""Each way in which a schema can disagree with the words around it, beside its near misses."""

import json
import random

import pytest

from schemalint.rules import prose
from tests.rules.schemas import IMPORTS

VERDICT = "verdict: Literal['true', 'false']"
LEVEL = "level: Literal['low', 'high']"
LABEL = "label: Literal['positive', 'negative', 'neutral']"


@pytest.fixture
def lint(project):
    def run(rule, fields, prompt="Read the text.", above=""):
        """Return the rule's default findings on a class that is sent with a prompt."""
        body = "".join(f"    {line}\n" for line in fields.split("; "))
        call = f"pydantic_ai.Agent(model, output_type=Reply, instructions={prompt!r})"
        project.write("app.py", f"{IMPORTS}{above}\nclass Reply(BaseModel):\n{body}\n{call}\n")
        return [finding for finding in project.check() if finding["rule"] == rule]

    return run


def described(field, text):
    return f"{field} = Field(description={text!r})"


@pytest.mark.parametrize(
    ("prompt", "is_flagged"),
    [
        ("First analyse each point, then decide.", True),
        ("Think step by step.", True),
        ("Let's work through this step-by-step.", True),
        ("1. First, list the claims.\n2. Check each.\n3. Finally, give your final verdict.", True),
        ("Before you answer, consider both sides.", True),
        ("Weigh the evidence carefully before deciding.", True),
        ("Reason about the request, then choose.", True),
        ("Write your thoughts in <thinking> tags.", True),
        ("Say whether it is urgent, and explain your choice.", True),
        ("Provide a brief justification.", True),
        ("Return a flag and your reasoning.", True),
        ("You are skilled in image analysis and reasoning.", False),
        ("Decide whether it is urgent.", False),
        ("Do not explain your answer.", False),
        ("Answer with no preamble and no explanation.", False),
        ("Think step by step silently.", False),
        ("Is it a request for a step-by-step guide?", False),
        ("Check whether the essay has an explanation of the method.", False),
    ],
)
def test_steps_that_have_nowhere_to_go(lint, prompt, is_flagged):
    assert len(lint("steps-without-field", "urgent: bool", prompt)) == is_flagged
    assert not lint("steps-without-field", "analysis: str; urgent: bool", prompt)


@pytest.mark.parametrize(
    ("fields", "prompt", "is_flagged"),
    [
        ("answer: str", "Think step by step.", True),
        ("answer: str", "Explain your reasoning.", False),
        ("essay: str", "Think step by step.", False),
        ("urgent: bool; summary: str", "Think step by step.", True),
        ("is_correct: bool", "Think step by step.", False),  # `missing-reasoning` has it
    ],
)
def test_other_text_may_hold_the_steps(lint, fields, prompt, is_flagged):
    assert len(lint("steps-without-field", fields, prompt)) == is_flagged


@pytest.mark.parametrize(
    ("fields", "prompt", "lacking"),
    [
        (described(VERDICT, "'true', 'false' or 'not enough evidence'"), "", "not enough evidence"),
        (described(VERDICT, "True, false, or not enough evidence."), "", "not enough evidence"),
        (described(LABEL, "Use 'positive' if glad. Use 'mixed' if both."), "", "mixed"),
        (described(LABEL, "The tone (positive, negative, neutral or mixed)"), "", "mixed"),
        (described(LABEL, "If none applies, return 'other'."), "", "other"),
        (described("holds: bool", "Answer 'unknown' if you can't tell."), "", "unknown"),
        (LABEL, "Classify it as positive, negative, neutral or sarcastic.", "sarcastic"),
        (LABEL, "Labels:\n- positive: glad\n- negative: sad\n- mixed: both\n\nBe fair.", "mixed"),
        (
            LABEL,
            "1. **Positive** - glad\n   More.\n2. **Negative** - sad\n3. **Mixed** - x",
            "Mixed",
        ),
        (LABEL, 'Reply as {"label": "positive|negative|mixed"}', "mixed"),
        (f"reasoning: str; {VERDICT}", 'If in doubt, answer "UNVERIFIABLE".', "UNVERIFIABLE"),
        ("holds: bool", "Answer yes, no or maybe.", "maybe"),
        (LEVEL, "Rate it as low, high or critical.", "critical"),
        (LEVEL, "- LOW: it can wait\n- HIGH: today\n- CRITICAL: an outage", "CRITICAL"),
        (LEVEL, "- low: it can wait\n- high: today\n- CRITICAL: reply in JSON", None),
        (described(LABEL, "'Positive', 'Negative' or 'Neutral'"), "", None),
        (described(LABEL, "Use 'positive' for words such as 'great' or 'fine'."), "", None),
        (described(LABEL, "Never use 'unknown'."), "", None),
        (described(f"{LABEL} | None", "'positive', 'negative' or 'null'"), "", None),
        (described(f"{LABEL} | str", "'positive', 'negative' or 'mixed'"), "", None),
        (described(LABEL, "One of positive / negative / neutral, picked with care."), "", None),
        (LABEL, "If unsure, positive or negative will do.", None),
        (LABEL, "Say positive, negative or neutral, nothing else.", None),
        (LABEL, "Say positive, negative or neutral and stop.", None),
        (LABEL, "- positive: glad\n- negative: sad\n- Note: be fair", None),
        (LABEL, "POSITIVE: glad\nNEGATIVE: sad\nNEUTRAL: flat\n\nTEXT: {text}", None),
        (f"{LABEL}; author: str", 'If the author is absent, write "unknown".', None),
        (f"{LABEL}; b: Literal['positive', 'negative', 'mixed']", "positive/negative/mixed", None),
    ],
)
def test_a_label_that_the_type_lacks(lint, fields, prompt, lacking):
    found = [f for f in lint("label-not-in-type", fields, prompt) if f["field"] != "b"]
    assert [f"`{lacking}` for" in f["message"] for f in found] == [True] * bool(lacking)


@pytest.mark.parametrize(
    ("prompt", "is_flagged"),
    [
        ('Return {"title": "...", "year": 0, "main_actor": "..."}', True),
        ("Fill in the fields title, year and main_actor.", True),
        ("Extract:\n- title: its name\n- year: when\n- main_actor: who", True),
        ('Return {"title": "...", "year": 0}', False),
        ('In: {"title": "x", "year": 1, "raw_text": "y"}\nOut: {"title": "X", "year": 1}', False),
        ("You are given:\n- title: its name\n- year: when\n- raw_text: the page", False),
    ],
)
def test_a_field_that_only_the_prompt_has(lint, prompt, is_flagged):
    assert len(lint("field-not-in-schema", "title: str; year: int", prompt)) == is_flagged


@pytest.mark.parametrize(
    ("first", "second", "text", "copy"),
    [
        ("pros: list[str]", "cons: list[str]", "The pros of the plan.", "cons"),
        ("end_date: str", "start_date: str", "The day on which it starts.", "end_date"),
        ("merits: str", "flaws: str", "What the author did well in this essay.", "flaws"),
        ("is_new: bool", "is_paid: bool", "Whether it was seen before.", "is_paid"),
        ("start: str", "end: str", "A date in ISO 8601 format.", None),
        ("origin: str", "destination: str", "Three-letter airport code", None),
        ("width: int", "height: int", "The width and the height.", None),
    ],
)
def test_a_pasted_description(lint, first, second, text, copy):
    found = lint("pasted-description", f"{described(first, text)}; {described(second, text)}")
    assert [finding["field"] for finding in found] == [copy] * bool(copy)


def test_a_description_pasted_from_another_class(lint):
    text = "The city in which the office lies."
    other = f"class Office(BaseModel):\n    {described('city: str', text)}\n"
    for name, expected in ("salary", ["salary"]), ("home_city", []):
        found = lint(
            "pasted-description", f"o: Office; {described(f'{name}: str', text)}", "", other
        )
        assert [finding["field"] for finding in found] == expected


@pytest.mark.parametrize(
    ("fields", "is_flagged"),
    [
        ("jobs: list[Step] | None = None", True),
        ("jobs: list[Step] = []", True),
        ("job: Step | None = None", True),
        ("summary: str = ''", True),
        ("analysis: str; jobs: list[Step] = Field(default_factory=list)", True),
        ("jobs: list[Step] | None", False),
        ("title: str; jobs: list[Step] = []", False),
        ("name: str | None = None; age: int | None = None", False),
    ],
)
def test_a_reply_that_may_be_empty(lint, fields, is_flagged):
    assert len(lint("empty-reply-passes", fields)) == is_flagged


@pytest.mark.parametrize(
    ("fields", "source"),
    [
        ("total: float; breakdown: str", "breakdown"),
        ("overall_score: int; style_score: int; summary: str; title: str; a: str", "style_score"),
        (described("n: int", "The number of jobs.") + "; jobs: list[Step]", "jobs"),
        ("currency: str; total_price: int; explanation: str", "explanation"),
        ("total_debt: float; debts: list[Step]", "debts"),
        ("risk_level: Literal['low', 'high']; concerns: list[str]", "concerns"),
        ("best_option: str; options: list[str]", "options"),
        ("recommended_hotel: str; hotels: list[Step]", "hotels"),
        (described("lead: str", "Must match one of the people.") + "; people: list[str]", "people"),
        ("done: bool; open_gaps: list[str]", "open_gaps"),
        ("is_fake: bool; indicators: list[str]", "indicators"),
        ("finished: bool; knowledge_gap: str; query: str", "knowledge_gap"),
        ("success: bool; error: str", None),
        ("breakdown: str; total: float", None),
        ("total: float; items: list[Step]", None),
        (described("total: float", "As printed.") + "; breakdown: str", None),
        ("best_option: str; other_options: list[str]", None),
        ("notes: str; done: bool; open_gaps: list[str]", None),
    ],
)
def test_a_field_that_depends_on_a_later_one(lint, fields, source):
    found = lint("depends-on-later-field", fields)
    assert [f"before `{source}`" in f["message"] for f in found] == [True] * bool(source)


def test_edges_that_come_before_their_nodes(lint):
    edge = "class Edge(BaseModel):\n    source_node_id: str\n"
    assert lint("depends-on-later-field", "edges: list[Edge]; nodes: list[Step]", "", edge)
    assert not lint("depends-on-later-field", "nodes: list[Step]; edges: list[Edge]", "", edge)


def test_order_under_pattern_properties(project):
    mark = {"properties": {"score": {"type": "integer"}, "reason": {"type": "string"}}}
    marks = {"type": "object", "patternProperties": {".*": mark}}
    project.write("s.json", json.dumps({"properties": {"marks": marks}, "required": ["marks"]}))
    assert project.rules("s.json") == ["answer-before-reasoning"]


REPAIR = "@field_validator('team'); def mend(cls, v): return v if v in TEAMS else 'x'"


@pytest.mark.parametrize(
    ("fields", "prompt", "is_flagged"),
    [
        (f"team: str = Field(description=f'One of {{TEAMS}}'); {REPAIR}", "", True),
        ("""team: str = Field(description=f"Options: {', '.join(TEAMS)}")""", "", True),
        ("""team: str = Field(description="Choose from: " + ", ".join(load()))""", "", True),
        ("""team: str = Field(description=f"The team, e.g. one of {TEAMS}")""", "", False),
        ("""team: str = Field(description=f"The team of {NAME}")""", "", False),
        ("priority: str  # 'low', 'medium' or 'high'", "", True),
        (described("is_known: str", "Yes or No"), "", True),
        (described("effort: str", "The effort (low/medium/high)"), "", True),
        (described("speaker: str", "Who speaks (SHOULD BE 'ANN' OR 'BO')"), "", True),
        ("score: str", 'Reply as {"score": "GPA/Percentage"}', False),
        ("priority: str  # low, medium, high", "", True),
        ("priority: str", "Fields:\n- priority: one of low, medium or high", True),
        ("category: str", "Pick one of these categories: billing, sales, other.", True),
        ("category: str", "Available categories:\n- Billing: money\n- Sales: offers", True),
        ("category: str", "Choose a category from the following: {categories}", True),
        ("sentiment: str", "Classify the sentiment as positive, negative or neutral.", True),
        ("category: str", "Give a category, such as billing, sales or other.", False),
        (described("area: str", "Typical values are 'north', 'south'."), "", False),
        ("category: str", "Use the following sources: web, news, books.", False),
        (described("keywords: list[str]", "Keywords: 'rain', 'snow', 'hail'"), "", False),
        (described("keywords: list[str]", "Terms to seek: 'rain' or 'snow'"), "", False),
        (described("query: str", "A search like 'rain' or 'snow'"), "", False),
        (described("summary: str", "Cover the goals, the risks or the costs."), "", False),
    ],
)
def test_choices_that_only_words_list(lint, fields, prompt, is_flagged):
    found = lint("choices-in-description", fields, prompt, "TEAMS = load()\n")
    assert len(found) == is_flagged


def test_choices_that_only_the_code_knows(lint):
    code = (
        "def act(r):\n    if r.{0} == 'buy': ...\n    elif r.{0}.lower() in ('sell', 'hold'): ...\n"
    )
    [finding] = lint("choices-in-description", "action: str", "", code.format("action"))
    assert "['buy', 'sell', 'hold']" in finding["remedy"]
    assert not lint("choices-in-description", "type: str", "", code.format("type"))


@pytest.mark.parametrize(
    ("fields", "prompt", "bounds"),
    [
        (described("tags: list[str]", "At most 50."), "", "max_length=50"),
        (described("tags: list[str]", "Exactly three tags."), "", "min_length=3, max_length=3"),
        (described("title: str", "A title (max 60 characters)"), "", "max_length=60"),
        (described("stars: int", "From 1 to 5."), "", "ge=1, le=5"),
        (described("score: int", "0-3 poor, 4-7 fair, 8-10 good"), "", "ge=0, le=10"),
        (described("size: int", "No more than 1,000."), "", "le=1000"),
        ("score: int  # 1-10", "", "ge=1, le=10"),
        ("score: int", "Give a score between 0 and 100.", "ge=0, le=100"),
        ("tags: list[str]", "Fields:\n- tags: at most 5", "max_length=5"),
        ("tags: list[str]", "Return no more than 5 tags.", "max_length=5"),
        ("tags: list[str] = Field(max_length=50, description='At most 50.')", "", None),
        (described("tags: list[str]", "Each at most 3 words."), "", None),
        (described("tags: list[str]", "Aim for 3-5 tags."), "", None),
        (described("title: str", "At most 10 words."), "", None),
        (described("share: float", "Between 0 and 1."), "", None),
        (described("age: int", "In years, e.g. 18-25."), "", None),
        (described("day: int", "Days since 2020-01-01."), "", None),
        ("score: int", "Give a score, and explain it in 2-3 sentences.", None),
    ],
)
def test_a_limit_that_only_words_state(lint, fields, prompt, bounds):
    found = lint("limit-in-prose", fields, prompt)
    assert [f["remedy"] for f in found] == [f"Declare it: `Field({bounds})`"] * bool(bounds)


def test_no_bound_is_asked_for_that_the_provider_refuses(project):
    fields = "tags: list[str] = Field(description='At most 5.')"
    call = "anthropic.Anthropic().messages.parse(output_format=Reply)"
    project.write("app.py", f"{IMPORTS}class Reply(BaseModel):\n    {fields}\n{call}")
    assert project.rules() == []


@pytest.mark.parametrize(
    ("fields", "prompt", "is_flagged"),
    [
        ("score: int = Field(le=5, description='From 1 to 10.')", "", True),
        ("score: int = Field(le=100, description='From 1 to 10.')", "", True),
        ("confidence: float = Field(le=1)", "Give your confidence from 0 to 100.", True),
        ("tags: list[str] = Field(max_length=5)", "Give at most 3 tags.", True),
        ("a: str; n: int = Field(5, description='How many (default: 10)')", "", True),
        ("sound: str = Field(examples=['rain', None])", "", True),
        ("mode: Literal['copy', 'paste'] = Field(examples=['Copy'])", "", True),
        ("sound: str | None = Field(examples=['rain', None])", "", False),
        (described("sound: str", "Default to 'none' if unsure."), "", False),
        ("score: int = Field(lt=11, description='From 1 to 10.')", "", False),
        ("score: int = Field(le=10, description='1-3 is poor.')", "", False),
        ("tags: list[str] = Field(max_length=10)", "Give 3-5 tags.", False),
        ("a: str; n: bool = Field(True, description='Defaults to true.')", "", False),
    ],
)
def test_words_that_contradict_the_schema(lint, fields, prompt, is_flagged):
    assert len(lint("text-contradicts-schema", fields, prompt)) == is_flagged


@pytest.mark.parametrize(
    ("prompt", "is_flagged"),
    [
        ("If there is no date, set `due` to null.", True),
        ("Fields:\n- due: the date, or null", True),
        ('Reply as {"due": null}', True),
        ('Reply as {"due": null, "parts": [{"due": "May"}]}', False),
        ("Fields:\n- due: the date. Never use null.", False),
        ("Give the due date. Use null for other things.", False),
    ],
)
def test_a_prompt_that_asks_for_a_null_which_the_type_refuses(lint, prompt, is_flagged):
    assert len(lint("absent-but-required", "due: str", prompt)) == is_flagged


@pytest.mark.parametrize(
    ("fields", "is_flagged"),
    [
        ("scene: str; change_type: Literal['big', 'small']; change_reason: str", True),
        ("change_notes: str; change_type: Literal['big', 'small']; change_reason: str", False),
        ("needs_revision: bool; feedback: str", True),
        ("title: str; is_public: bool; comment: str", False),
        ("intent: Literal['ask', 'buy']; rationale: str", True),
        ("intent: Literal['ask', 'buy']; rationale: str | None = None", False),
    ],
)
def test_which_text_an_answer_should_follow(lint, fields, is_flagged):
    assert len(lint("answer-before-reasoning", fields)) == is_flagged


@pytest.mark.parametrize(
    ("statement", "is_flagged"),
    [
        ("job.raw = text", True),
        ("job.raw = job.raw.strip()", False),
        ("if not job.raw: job.raw = text", False),
        ("other.raw = text", False),
    ],
)
def test_a_field_that_the_code_overwrites(lint, statement, is_flagged):
    code = f"def read(text):\n    job = agent.run_sync(text).output\n    {statement}\n"
    assert len(lint("generated-field-exposed", "title: str; raw: str = ''", "", code)) == is_flagged


def test_notes_on_the_members_of_an_enum(lint):
    enum = "class Risk(enum.Enum):\n  A = 1\n  '''No harm.'''\n  B = 2\n  '''Lasting harm.'''\n"
    assert lint("label-notes-dropped", "risk: Risk", "", enum)
    assert lint("label-notes-dropped", "risk: Risk", "1. Read it.\n2. Rate it 1-2.", enum)
    assert not lint("label-notes-dropped", described("risk: Risk", "1 is safe, 2 not"), "", enum)
    assert not lint("label-notes-dropped", "risk: Risk", "1: no harm\n2: lasting harm", enum)


def test_a_docstring_pasted_from_another_class(lint):
    other = "class Office(BaseModel):\n    'An office of the firm.'\n    city: str\n"
    [found] = lint("pasted-description", "'An office of the firm.'; o: Office", "", other)
    assert found["schema"] == "Reply"


def test_a_docstring_of_design_history(lint):
    history = "'We originally asked for one list, but the parser choked on it.'"
    assert lint("docstring-about-code", f"{history}; a: str")
    assert not lint("docstring-about-code", "'What we know of the caller.'; a: str")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("rows = find(city)\n    return rows", ["unread-parameter"]),
        ("rows = find(city)\n    return f'{rows} in {mode}'", []),
        ("return find(city)", []),
        ("if mode == 'a': return city\n    if mode == 'b': return 1", ["choices-in-description"]),
    ],
)
def test_what_a_tool_does_with_its_parameters(project, body, expected):
    head = "from langchain_core.tools import tool\n@tool\ndef hotels(city: str, mode: str):"
    project.write("app.py", f"{head}\n    '''Find hotels in a city.'''\n    {body}\n")
    assert project.rules() == expected


@pytest.mark.parametrize(
    ("name", "fields", "prompt"),
    [
        ("ConnectionTest", "answer: int", "What is 2 + 2?"),
        ("Reply", "answer: int", "This is a connection test. What is 2 + 2?"),
        ("LanguageCheck", "is_valid: bool", "Check the text."),
        ("Check", "is_correct: bool", "Is the text written in the expected language?"),
    ],
)
def test_a_routine_check_needs_no_reasoning(project, name, fields, prompt):
    call = f"pydantic_ai.Agent(model, output_type={name}, instructions={prompt!r})"
    project.write("app.py", f"{IMPORTS}class {name}(BaseModel):\n    {fields}\n{call}")
    assert (project.rules(), project.rules("--select", "SCL003")) == ([], ["missing-reasoning"])


def test_a_shape_that_restates_a_class_is_reported_once(project):
    prompt = 'Judge the essay and reply with JSON only, in the form {"score": 0.5, "reason": "..."}'
    call = f"pydantic_ai.Agent(model, output_type=Mark, instructions={prompt!r})"
    project.write("app.py", f"{IMPORTS}class Mark(BaseModel):\n score: float\n reason: str\n{call}")
    assert [f["schema"] for f in project.check("--select", "SCL001")] == ["Mark"]


def test_any_text_can_be_read():
    pieces = ["a", "B", " or ", ", ", "'", '"', "\n", "- ", ": ", "(", ")", "1", "-", " ", "|", "."]
    pieces += ["**", "max ", "use ", "between ", " and ", "{", "if "]
    chance, found = random.Random(0), 0
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=25))
        assert all(item in text for each in prose.listings(text) for item in each.items)
        assert all(limit.phrase in text for limit in prose.limits(text))
        found += len(prose.listings(text)) + len(prose.choices(text, is_label=True))
    assert found > 50


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ('Think step by step. Reply with JSON: {"urgent": true|false}', ["steps-without-field"]),
        ('Think step by step, and then reply with JSON: {"urgent": true|false}', []),
        ('Use "low", "high" or "unsure". Reply as {"level": "low|high"}', ["label-not-in-type"]),
        ('Reply as {"total": <int>, "breakdown": "..."}', ["depends-on-later-field"]),
        ('Reply as {"pros": "<list the pros>", "cons": "<list the pros>"}', ["pasted-description"]),
        (
            'Give title, year and lead_actor as JSON: {"title": "", "year": 0}',
            ["field-not-in-schema"],
        ),
        ('Reply as {"tags": ["<at most 5>"], "kind": "<one of a, b or c>"}', []),
    ],
)
def test_a_shape_is_read_against_its_prompt(project, prompt, expected):
    project.write("app.py", f"PROMPT = {prompt!r}\n")
    assert project.rules() == expected


@pytest.mark.parametrize(
    ("member", "required", "expected"),
    [
        ('{"type": "integer", "description": "At most 50."}', "['size']", "limit-in-prose"),
        (
            '{"type": "string", "description": f"One of {x()}"}',
            "['size']",
            "choices-in-description",
        ),
        ('{"enum": ["x", "y"], "description": "x, y or z"}', "['size']", "label-not-in-type"),
        ('{"type": "string"}', "[]", "empty-reply-passes"),
    ],
)
def test_a_json_schema_is_read_against_its_words(project, member, required, expected):
    schema = f"{{'type': 'object', 'properties': {{'size': {member}}}, 'required': {required}}}"
    project.write("app.py", f"import ollama\nollama.chat(format={schema})\n")
    assert project.rules() == [expected]
