"""The places at which a text becomes a prompt."""

import ast
import re

from schemalint.discovery.catalog import matches
from schemalint.discovery.module import Site
from schemalint.discovery.syntax import last_name
from schemalint.schema.model import Call

TEMPLATING = ("format", "join", "replace", "render", "substitute", "safe_substitute", "partial")
_LOGGING = ("print", "debug", "info", "warning", "warn", "error", "exception")
_REQUEST = re.compile(r"\b(?:respond|reply|answer|output|return)\b[^\n]{0,120}\bjson\b", re.I)


def prompt_call(site: Site) -> Call:
    return Call(site.place, "prompt", repair="none", strict=False, channel="prompt", in_prompt=True)


def prompt_taking(text: Site) -> Site | None:
    """Return the prompt that an expression is handed to, if it is handed to one."""
    outer = text.parent
    match outer.node:
        case ast.Call() | ast.keyword() if not text.is_callee:
            call = outer if outer.is_call else outer.parent
            callee = getattr(call.node, "func", call.node)
            is_filled = getattr(callee, "attr", None) in TEMPLATING
            names = getattr(outer.node, "arg", ""), last_name(callee.value) if is_filled else ""
            if any(map(_names_a_prompt, names)) or matches("prompt-call", last_name(callee)):
                return call
            if getattr(callee, "attr", None) in ("append", "extend", "insert", "add"):
                return _prompt_among([call.child(callee).child(callee.value)])
        case ast.Assign(targets, value) if value is text.node:
            return _prompt_among(list(map(outer.child, targets)))
        case ast.AnnAssign(target) | ast.AugAssign(target) if outer.node.value is text.node:
            return _prompt_among([outer.child(target)])
        case ast.Return() if _names_a_prompt(getattr(outer.scope.node, "name", "")):
            return outer.scope
        case ast.Dict(keys) if any(getattr(key, "value", None) == "role" for key in keys):
            return outer
        case ast.JoinedStr(parts) if isinstance(text.node, ast.FormattedValue):
            words = " ".join(str(part.value) for part in parts if isinstance(part, ast.Constant))
            return outer if _REQUEST.search(words) and not is_diagnostic(outer) else None
    return None


def is_diagnostic(site: Site) -> bool:
    """Say whether an expression is part of an error or a log line."""
    for outer in site.ancestors():
        if isinstance(outer.node, ast.stmt):
            return isinstance(outer.node, ast.Raise | ast.Assert)
        if isinstance(outer.node, ast.Call) and last_name(outer.node) in _LOGGING:
            return True
    return False


def _prompt_among(targets: list[Site]) -> Site | None:
    return next((target for target in targets if _names_a_prompt(last_name(target.node))), None)


def _names_a_prompt(name: str | None) -> bool:
    return bool(name and matches("prompt-name", name))
