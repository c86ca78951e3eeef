"""A new kind of edit needs a definition, a function in the editor, and code that proposes it."""

import ast
from pathlib import Path
from typing import get_args

import pytest

import schemalint
from schemalint.edits import Edit

PACKAGE = Path(schemalint.__file__).parent
KINDS = {kind.__name__ for kind in get_args(Edit)}
MAY_ASK = {"edits.py", "rewrite/editor.py", "rewrite/tool_patch.py"}


def lines_that_ask(source):
    """Where an edit class is used other than to make an edit or as an annotation."""
    nodes = list(ast.walk(ast.parse(source)))
    harmless = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            harmless.update(ast.walk(annotation) if annotation else ())
    named = [n for n in nodes if getattr(n, "id", getattr(n, "attr", None)) in KINDS]
    tested = [n.left for n in nodes if isinstance(n, ast.Compare)]
    tested += [n.subject for n in nodes if isinstance(n, ast.Match)]
    by_kind = [node for node in tested if "edit.kind" in ast.unparse(node)]
    return sorted({node.lineno for node in [*named, *by_kind] if node not in harmless})


@pytest.mark.parametrize(
    "source, asks",
    [
        ("isinstance(edit, e.Move | Rename)", True),
        ("match edit:\n case Move(): pass", True),
        ("{Rename: 1}[type(edit)]", True),
        ("edit.kind == 'move'", True),
        ("def propose(edit: Rename) -> Move: return e.Move('A', 'b', None)", False),
    ],
)
def test_asking_is_noticed(source, asks):
    assert bool(lines_that_ask(source)) == asks


@pytest.mark.slow
def test_no_other_file_asks_which_kind_an_edit_is():
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    asking = [
        f"{name}:{line}"
        for name, path in files.items()
        if name not in MAY_ASK and "edits" in (source := path.read_text(encoding="utf-8"))
        for line in lines_that_ask(source)
    ]
    assert asking == []
