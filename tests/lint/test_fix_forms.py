"""Fixes in tool functions, signatures and prompts."""

import pytest

TOOL = "from langchain_core.tools import tool\n@tool\ndef rule("
ORDER = ("--select", "answer-before-reasoning")
SIGNATURE = "import dspy\nclass Rule(dspy.Signature):\n    case = dspy.InputField()\n"
VERDICT, REASONING = (
    "    is_safe: bool = dspy.OutputField()\n",
    "    reasoning = dspy.OutputField()\n",
)
MOVES = [
    (
        TOOL + "is_safe: bool, case: dict[str, int], reasoning: str): ...\n",
        TOOL + "reasoning: str, is_safe: bool, case: dict[str, int]): ...\n",
    ),
    (
        TOOL + "\n  is_safe: bool = (True),  # é\n  # Logged.\n  reasoning: str = ''\n): ...\n",
        TOOL + "\n  # Logged.\n  reasoning: str = '',\n  is_safe: bool = (True)  # é\n): ...\n",
    ),
    (
        SIGNATURE + VERDICT + REASONING + "dspy.Predict(Rule)\n",
        SIGNATURE + REASONING + VERDICT + "dspy.Predict(Rule)\n",
    ),
    (
        "import dspy\ndspy.Predict('case -> is_safe: bool, reasoning')\n",
        "import dspy\ndspy.Predict('case -> reasoning, is_safe: bool')\n",
    ),
]
PROMPTS = [
    (
        'prompt = f"""Reply:\n{{\n "score": <0-10>, // best\n "reasoning": "{why}, é"\n}}"""\n',
        'prompt = f"""Reply:\n{{\n "reasoning": "{why}, é",\n "score": <0-10> // best\n}}"""\n',
    ),
    (
        'prompt = "Reply in JSON: {\\"score\\": 1, \\"reasoning\\": \\"why\\"}"\n',
        'prompt = "Reply in JSON: {\\"reasoning\\": \\"why\\", \\"score\\": 1}"\n',
    ),
    (
        'prompt = """Give JSON with the keys:\n- verdict: yes or no\n- reasoning: say why"""\n',
        'prompt = """Give JSON with the keys:\n- reasoning: say why\n- verdict: yes or no"""\n',
    ),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("old", "new"), MOVES)
def test_fields_change_places(project, old, new, newline):
    path = project.root / "app.py"
    path.write_text(old, "utf-8", newline=newline)
    assert project.check("--fix", "--unsafe-fixes", *ORDER) == []
    assert path.read_bytes() == new.replace("\n", newline).encode()


@pytest.mark.parametrize(("old", "new"), MOVES + PROMPTS)
def test_a_form_is_changed_only_on_request(project, old, new):
    path = project.write("app.py", old)
    (finding,) = project.check("--fix", *ORDER)
    assert "no Pydantic model" in finding["fix_withheld"]
    assert project.check("--fix", "--unsafe-fixes", *ORDER) == []
    assert path.read_text("utf-8") == new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            SIGNATURE + VERDICT + "dspy.Predict(Rule)\n",
            "reasoning: str = dspy.OutputField()\n    is_safe",
        ),
        ("import dspy\ndspy.Predict('sum -> answer: int')\n", "'sum -> reasoning, answer: int'"),
        ("""prompt = 'Reply in JSON: {"score": <1-5>}'\n""", '{"reasoning": "...", "score"'),
    ],
)
def test_reasoning_is_added(project, old, new):
    path = project.write("app.py", old)
    project.check("--fix", "--unsafe-fixes", "--select", "ALL")
    assert new in path.read_text()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (TOOL + "is_safe: bool, reasoning: str = ''): ...", "can't stand in that order"),
        (TOOL + "is_safe: bool, *, reasoning: str): ...", "can't stand in that order"),
    ],
)
def test_a_move_that_python_does_not_allow_is_withheld(project, code, reason):
    path = project.write("app.py", code)
    (finding,) = project.check("--fix", "--unsafe-fixes", *ORDER)
    assert reason in finding["fix_withheld"]
    assert path.read_text() == code
