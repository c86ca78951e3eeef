"""Every command, flag, setting, rule code and JSON key of the first release's linter."""

import json
from pathlib import Path

import pytest

import schemalint
from tests.release1.commands import imported, run

RULES = """
SCL001 answer-before-reasoning    SCL002 ambiguous-name           SCL003 missing-reasoning
SCL004 optional-reasoning         SCL005 reasoning-too-short      SCL006 keys-reordered
SCL007 reasoning-may-be-refused   SCL101 score-without-scale      SCL102 description-dropped
SCL103 description-as-default     SCL104 comment-not-sent         SCL105 schema-not-shown
SCL106 developer-notes            SCL107 hidden-constraint        SCL108 unannotated-field
SCL109 generated-field-exposed    SCL110 unnamed-labels           SCL111 duplicate-name
SCL112 unexplained-validator      SCL201 absent-but-required      SCL202 required-fact
SCL203 labels-without-fallback    SCL204 default-verdict          SCL205 optional-list
SCL301 open-object                SCL302 closed-object            SCL303 optional-in-strict
SCL304 unsupported-union          SCL305 unsupported-reference    SCL306 unsupported-constraint
SCL307 unsupported-type           SCL308 invalid-root             SCL309 invalid-name
SCL310 schema-too-large           SCL311 misplaced-strict         SCL312 unenforced-constraint
SCL313 doubtful-construct         SCL900 unreadable-file
"""
TARGETS = "openai anthropic gemini gemini-legacy bedrock ollama llama.cpp vllm"
BOTH = ["SCL001", "SCL003"]
UNSENT = """\
import gateway
from pydantic import BaseModel


class Basket(BaseModel):
    prices: dict[str, int]
"""


@pytest.fixture(autouse=True)
def only_the_judge(project):
    for name in "tickets.py", "customers.py":
        Path("shop", name).unlink()


def printed(command):
    return json.loads(run(f"{command} --output-format json").stdout)


def codes(flags=""):
    return sorted(finding["code"] for finding in printed(f"check --exit-zero {flags}"))


def configure(settings):
    Path("pyproject.toml").write_text(f"[tool.schemalint]\n{settings}\n")


def edit_judge(old, new):
    judge = Path("shop/judge.py")
    judge.write_text(judge.read_text().replace(old, new))


@pytest.mark.slow
def test_version_and_default_command():
    assert run("--version").stdout == f"schemalint {schemalint.__version__}\n"
    assert run("", status=1).stdout == run("check .", status=1).stdout
    assert "optimize" in run("-h").stdout


def test_rules():
    words = RULES.split()
    rows = {row["code"]: row for row in printed("rule")}
    for code, name in zip(words[::2], words[1::2], strict=True):
        assert rows[code]["rule"] == name
    traits = {"severity": "warning", "default": True, "fixable": True}
    assert printed("rule answer-before-reasoning").items() >= traits.items()
    assert rows["SCL001"]["summary"] and rows["SCL001"]["page"]
    assert "answer-before-reasoning" in run("rule SCL001").stdout
    assert "SCL900" in run("rule --output-format text").stdout
    run("rule no-such-rule", status=2)


@pytest.mark.slow
def test_findings_as_json_and_from_the_api():
    finding = printed("check --exit-zero --select SCL001")[0]
    expected = {
        **{"code": "SCL001", "rule": "answer-before-reasoning", "severity": "warning"},
        **{"line": 6, "column": 5, "schema": "Verdict", "schema_line": 5, "field": "is_correct"},
    }
    assert finding.items() >= {**expected, "path": "shop/judge.py", "fix_withheld": None}.items()
    assert "reasoning" in finding["message"] + finding["remedy"]
    assert finding["edits"] == ["move Verdict.reasoning before is_correct"]

    Path("shop/grade.py").write_text(Path("shop/judge.py").read_text().replace("from openai", "#"))
    with imported("shop.grade") as grade:
        targets = {grade.Verdict: "grade.py", "shop/judge.py": "judge.py", Path("shop"): "grade.py"}
        for target, file in targets.items():
            found = schemalint.lint(target)[0]
            assert {key: getattr(found, key) for key in expected} == expected
            assert (found.message, found.remedy) == (finding["message"], finding["remedy"])
            assert (found.path.name, found.edits[0].kind) == (file, "move")
    with pytest.raises(schemalint.SchemalintError):
        schemalint.lint("absent.py")


@pytest.mark.slow
def test_other_formats():
    def output(flags):
        return run(f"check {flags}", status=1)

    assert "is_correct: bool" in output("--output-format full").stdout
    assert output("--output-format concise").stdout.startswith("shop/judge.py:6:5: SCL001 ")
    assert output("--output-format github").stdout.startswith("::warning ")
    sarif = json.loads(output("--output-format sarif").stdout)
    assert sarif["version"] == "2.1.0"
    assert [result["ruleId"] for result in sarif["runs"][0]["results"]] == BOTH
    assert output("--statistics").stdout.split()[:2] == ["1", "SCL001"]
    assert output("--quiet").stderr == output("-q").stderr == "" != output("").stderr


def test_list():
    row = printed("list shop --isolated")[0]
    assert row.items() >= {"name": "Verdict", "path": "shop/judge.py", "line": 5}.items()
    [call] = row["sent_at"]
    assert call.items() >= {"path": "shop/judge.py", "line": 16, "provider": "openai"}.items()
    assert row["kind"] == "pydantic" and "parse" in call["via"]
    assert "Verdict" in run("list --output-format text --config pyproject.toml").stdout
    assert printed("list shop/judge.py --exclude judge.py --force-exclude") == []


@pytest.mark.parametrize(
    ("flags", "setting", "expected"),
    [
        ("", "", BOTH),
        ("--select missing-reasoning", 'select = ["SCL003"]', ["SCL003"]),
        ("--select SCL001,SCL003", 'select = ["SCL0"]', BOTH),
        ("--select SCL3", 'select = ["SCL3"]', []),
        ("--select ALL --ignore SCL1 --ignore SCL2", 'select = ["ALL"]\nignore = ["SCL1"]', BOTH),
        (
            "--select SCL001 --extend-select SCL003",
            'select = ["SCL001"]\nextend-select = ["SCL003"]',
            BOTH,
        ),
        ("--ignore SCL003", 'ignore = ["missing-reasoning"]', ["SCL001"]),
        ("--ignore SCL001", 'per-file-ignores = { "shop/**" = ["SCL001"] }', ["SCL003"]),
        ("--exclude shop", 'exclude = ["shop"]', []),
    ],
)
def test_a_flag_and_its_setting(flags, setting, expected):
    assert codes(flags) == expected
    configure(setting)
    assert codes() == expected


def test_exclusion():
    assert codes("shop/judge.py --exclude judge.py") == BOTH
    assert codes("shop/judge.py --exclude judge.py --force-exclude") == []
    configure('exclude = ["judge.py"]\nforce-exclude = true')
    assert codes("shop/judge.py") == []
    configure("")
    Path(".gitignore").write_text("judge.py\n")
    assert codes() == []
    configure("respect-gitignore = false")
    assert codes() == BOTH


def test_where_settings_come_from():
    configure('select = ["SCL001"]')
    Path("other.toml").write_text('[tool.schemalint]\nselect = ["SCL003"]\n')
    assert (codes("--isolated"), codes("--config other.toml")) == (BOTH, ["SCL003"])
    configure("no-such-key = 1")
    run("check", status=2)


def test_what_fails():
    run("check --fail-on warning", status=1)
    run("check --fail-on error")
    configure('fail-on = "error"')
    run("check")


def test_baseline():
    run("check --baseline known.json --write-baseline")
    configure('baseline = "known.json"')
    assert codes() == []


def test_ignore_comments():
    edit_judge("bool", "bool  # schemalint: ignore[SCL002, answer-before-reasoning]")
    assert codes() == ["SCL003"]
    edit_judge("Solution(BaseModel):", "Solution(BaseModel):  # schemalint: ignore")
    assert codes() == []


@pytest.mark.slow
def test_diff_and_fix():
    assert "+    reasoning: str" in run("check --diff", status=1).stdout
    assert codes() == BOTH
    edit_judge("verdict = parse(", "parse(")
    edit_judge("return verdict, parse(", "parse(")
    run("check --fix")
    assert codes() == []


@pytest.mark.slow
def test_declared_schemas_and_targets():
    Path("basket.py").write_text(UNSENT)
    assert printed("list basket.py") == []
    for name in "Basket", "basket.B*", "basket.py:Basket":
        configure(f'schemas = ["{name}"]\ntarget = "openai"')
        assert codes("basket.py") == ["SCL301"]
    configure("")
    Path("basket.py").write_text(UNSENT.replace("BaseModel):", "BaseModel):  # schemalint: sent"))
    found = {target: codes(f"basket.py --target {target}") for target in TARGETS.split()}
    assert (found["anthropic"], found["vllm"]) == (["SCL301"], [])


@pytest.mark.parametrize(
    ("call", "keys"),
    [
        ("gateway.ask(shape=Basket)", 'arguments = ["shape"]\nmodules = ["gateway"]'),
        ("gateway.ask('?', Basket)", 'arguments = ["shape"]\nposition = 1\nanywhere = true'),
        ("gateway.ask(tool=Basket, llm=1)", 'tool-arguments = ["tool"]\nbeside = ["llm"]'),
        ("gateway.ask(shown=Basket)", 'prompt-arguments = ["shown"]\nnative-with = "openai"'),
    ],
)
def test_added_calls(call, keys):
    Path("basket.py").write_text(f"{UNSENT}\n\n{call}\n")
    configure(
        '[[tool.schemalint.calls]]\nfunctions = ["gateway.a*"]\nlibrary = "Gateway"\n'
        f'provider = "anthropic"\nstrict = true\nrepair = "anthropic"\n{keys}'
    )
    [sent] = printed("list basket.py")[0]["sent_at"]
    assert (sent["line"], sent["provider"]) == (9, "anthropic")
