"""Classes that no call sends, but that look made for an LLM and have no other use."""

import ast
import re

from schemalint.discovery.catalog import words
from schemalint.discovery.module import Module, Site, followed_by
from schemalint.discovery.names import Names, Variable, defined_variable
from schemalint.discovery.project import Project
from schemalint.discovery.syntax import last_name
from schemalint.schema.model import Field, Schema

# Field names, in lower case and without underscores.
_TELLING = (
    r"\w*(?:reasoning|chainofthoughts?|rationale|scratchpad)\w*|thoughts?|thinking|thoughtprocess"
    r"|stepbystep\w*|(?:final)?(?:answer|verdict)|final(?:choice|decision)|sentiment"
)
_GROUNDS = r"\w*(?:reason|explanation|justification|analysis|critique)"
_JUDGEMENT = (
    r"\w*(?:score|label|category|confidence|decision|rating|grade|classification|intent|choice)"
)
_STORED = r"id|uuid|pk|(?:user|session|tenant|run)id|(?:created|updated)(?:at|on|by)|timestamp"
_TELLING_NAME = re.compile(_TELLING)
# A class is read only if the name or the alias of a field has one of these.
_HINT = (
    r"(?<!finish_)(?<!stop_)reason(?!ing_?(?:effort|tokens))|thought|thinking$|rationale|scratch_?pad"
    r"|step_?by_?step|answer|verdict|final(?:$|_?choice|_?decision)|sentiment|explanation"
    r"|justification|analysis|critique"
)
# Each such name has one of these.
PIECES: tuple[str, ...] = (
    "reason",
    "thought",
    "thinking",
    "rationale",
    "scratch",
    "step",
    "answer",
    "verdict",
)
PIECES += ("final", "sentiment", "explanation", "justification", "analysis", "critique")


def is_hint(word: str) -> bool:
    is_plain_hint = re.fullmatch(f"{_TELLING}|{_GROUNDS}", word.lower().replace("_", ""))
    return bool(is_plain_hint and re.search(_HINT, word, re.IGNORECASE))


def may_name_a_field(module: Module, at: int, end: int) -> object:
    is_name, is_alias = followed_by(":"), followed_by("""["']""", ("alias",))
    return (is_name(module, at, end) or is_alias(module, at, end)) and module.may_be_in_class(at)


def hinted_class(site: Site) -> Site | None:
    """Return the subclass that has a field with this name or alias, if there is one."""
    is_alias = "alias" in (getattr(site.parent.node, "arg", None) or "")
    is_alias |= last_name(site.parent.node) == "AliasChoices"
    is_name = getattr(site.parent.node, "target", None) is site.node
    fits = (is_name or is_alias) and site.scope.is_class and site.scope.node.bases
    return site.scope if fits else None


def reads_like_output(schema: Schema) -> bool:
    names = [_plain(field) for field in schema.fields]
    is_stored = any(re.fullmatch(_STORED, name) for name in names)
    is_table = any(schema.config.get(key) for key in ("table", "orm_mode", "from_attributes"))
    if schema.kind != "pydantic" or is_table or is_stored:
        return False
    if any(_is_telling(field) for field in schema.fields):
        return True
    has_grounds = any(re.fullmatch(_GROUNDS, _plain(f)) and _is_text(f) for f in schema.fields)
    return has_grounds and any(_is_judgement(field) for field in schema.fields if field.required)


def _plain(field: Field) -> str:
    return field.wire_name.lower().replace("_", "")


def _is_text(field: Field) -> bool:
    return any(each.kind == "str" for each in field.type.walk())


def _is_telling(field: Field) -> bool:
    name = _plain(field)
    is_setting = re.search("effort|tokens|enable|budget|model|config|content", name)
    is_thought = re.search("reason|thought|think", name)
    fits = _is_text(field) if is_thought else field.required
    return bool(_TELLING_NAME.fullmatch(name)) and fits and not is_setting


def _is_judgement(field: Field) -> bool:
    is_question = field.type.core.kind == "bool" and re.match("is|has|should", _plain(field))
    return bool(is_question or re.fullmatch(_JUDGEMENT, _plain(field)))


def is_unused(project: Project, owner: Site) -> bool:
    """Say whether nothing names a class, though the project has LLM calls."""
    name = owner.node.name
    for site in project.sites(name):
        is_named = not isinstance(site.node, ast.Constant) or re.search(
            rf"\b{name}\b", str(site.node.value)
        )
        if is_named and site is not owner and not isinstance(site.node, ast.alias):
            return False
    calling = {file for word in words("calling-words") for file in project.files_with(word)}
    return any(calling & project.importers(library) for library in words("llm-libraries"))


def has_other_use(names: Names, owner: Site) -> bool:
    """Say whether the project builds, serves or stores a class, or one that contains it."""
    holders = [defined_variable(owner)]
    for holder in holders:
        for site in names.mentions(holder):
            if _is_other_use(site):
                return True
            container = _container(site)
            if container and container not in holders:
                holders.append(container)
    return False


def _is_other_use(site: Site) -> bool:
    outer = site.parent.node
    if isinstance(outer, ast.Call) and outer.func is site.node:
        # `Schema(**json.loads(reply))` only parses.
        return bool(outer.args) or not outer.keywords or any(k.arg for k in outer.keywords)
    if isinstance(outer, ast.Attribute):
        return outer.attr in ("model_construct", "construct", "from_orm")
    inner = site
    for each in site.ancestors():
        if each.is_class or each.is_function:
            in_header = not isinstance(inner.node, ast.stmt)
            return in_header and (each.is_class or _is_handler(each))
        if isinstance(each.node, ast.stmt):
            return False
        if isinstance(each.node, ast.Call) and last_name(each.node) in _ROUTING:
            return True
        inner = each
    return False


_ROUTING = ("add_api_route", "Body", "Depends", "mapped_column", "Column")


def _is_handler(function: Site) -> bool:
    """Routes, tasks and tools are registered by a decorator that belongs to some object."""
    callees = (getattr(node, "func", node) for node in function.node.decorator_list)
    verbs = ("get", "post", "put", "patch", "delete", "route", "api_view")
    return any(isinstance(node, ast.Attribute) or last_name(node) in verbs for node in callees)


def _container(site: Site) -> Variable | None:
    statement = next(each for each in site.ancestors() if isinstance(each.node, ast.stmt))
    if isinstance(statement.node, ast.AnnAssign) and statement.parent.is_class:
        return defined_variable(statement.parent)
    if isinstance(statement.node, ast.Assign) and isinstance(
        statement.node.value, ast.Subscript | ast.BinOp
    ):
        return Variable(statement.scope, last_name(statement.node.targets[0]))
    return None
