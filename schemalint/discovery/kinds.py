"""Whether a class can be a schema, and of which kind."""

import ast

from schemalint.discovery.catalog import words
from schemalint.discovery.module import Site
from schemalint.discovery.values import Values, has_decorator
from schemalint.schema.model import SchemaKind

_NO_FIELDS = ("Generic", "ABC", "object", "TypedDict")
_ENUMS = ("Enum", "StrEnum", "IntEnum", "TextChoices", "IntegerChoices")


def base_names(values: Values, owner: Site) -> list[str]:
    """The last names of its bases outside the project, at any depth."""
    return [dotted.rpartition(".")[2] for dotted in values.outside_bases(owner)]


def kind_of(values: Values, owner: Site) -> SchemaKind | None:
    bases = base_names(values, owner)
    if "BaseSettings" in bases:
        return None
    if "TypedDict" in bases:
        return "typeddict"
    if any(base.endswith(words("pydantic-bases")) for base in bases):
        return "pydantic"
    if any(has_decorator(each, "dataclass") for each in values.classes(owner)):
        return "dataclass"
    if not has_unknown_base(values, owner):
        return None
    calls = (site.parent for site in owner.module.sites("Field", owner) if site.is_callee)
    has_fields = any(c.scope is owner and isinstance(c.parent.node, ast.AnnAssign) for c in calls)
    return "pydantic" if has_fields else None


def has_unknown_base(values: Values, owner: Site) -> bool:
    plain = (*_NO_FIELDS, *words("pydantic-bases"))
    return not all(base.endswith(plain) for base in base_names(values, owner))


def is_enum(values: Values, owner: Site) -> bool:
    return any(base in _ENUMS for base in base_names(values, owner))
