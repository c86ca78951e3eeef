"""What an expression stands for, looking back from where it is used, and what kind a class is."""

import ast
import inspect
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from schemalint.discovery.catalog import words
from schemalint.discovery.module import Site, is_assigned
from schemalint.discovery.names import External, Names, Package, Referent, Variable, parameters
from schemalint.discovery.syntax import last_name, parse
from schemalint.schema.model import DYNAMIC, Label, SchemaKind

COMPUTED = "?"  # This stands for an option that is given, but not spelled out.
_MAX_STEPS = 7  # variables and calls looked through
_MAX_VALUES = 12
_MAX_ANCESTORS = 60
_MAX_CONSTANT_DEPTH = 5
_MAX_TEXT_PRODUCT = 10**8  # bounds the length of what `replace`, `join` or `indent` can make
_TEXT_FUNCTIONS: dict[str, Callable[..., str]] = {
    "textwrap.dedent": textwrap.dedent,
    "textwrap.indent": textwrap.indent,
    "inspect.cleandoc": inspect.cleandoc,
}
_TEXT_METHODS = {"strip", "lstrip", "rstrip", "removeprefix", "removesuffix", "replace", "join"}
_TEXT_METHODS |= {"lower", "upper", "title", "capitalize", "split", "splitlines"}
_WRAPPING_TYPES = ("Optional", "Union", "Annotated", "Final", "ClassVar", "Awaitable")
_VAGUE_TYPES = ("typing.", "typing_extensions.", "collections.", "object", "type")

_NO_FIELDS = ("Generic", "ABC", "object", "TypedDict")
_ENUM_BASES = ("Enum", "StrEnum", "IntEnum", "TextChoices", "IntegerChoices")


class Instance(NamedTuple):
    of: Site


# A site stands for a function, a class, or an expression that is followed no further.
Value = Site | Instance | Package | External


def as_option(value: Any) -> Label:
    """A library's constant, such as `Mode.TOOLS`, goes by its last name."""
    if isinstance(value, External) and not value.calls:
        return value.dotted.rpartition(".")[2]
    return value if isinstance(value, str | int | float | None) else COMPUTED


def has_decorator(definition: Site, *names: str) -> bool:
    decorators = getattr(definition.node, "decorator_list", ())
    return any(last_name(node) in names for node in decorators)


def assigned_value(target: Site) -> Site | None:
    statement = target.parent
    if isinstance(statement.node, ast.withitem):
        return statement.child(statement.node.context_expr)
    plain = isinstance(statement.node, ast.Assign | ast.AnnAssign | ast.NamedExpr)
    is_alias = type(statement.node).__name__ == "TypeAlias"  # Python 3.12's `type X = ...`
    value = statement.node.value if plain or is_alias else None
    return statement.child(value) if value else None


def latest_first(bindings: list[Site], use: Site) -> list[Site]:
    """A notebook often defines a name again. A use then means the last definition above it."""
    line = use.node.lineno
    above = [each for each in bindings if each.module is use.module and each.node.lineno < line]
    is_redefined = len(above) > 1 and above[-1].parent == use.module.top
    return [above[-1], *bindings] if is_redefined else bindings


def unquoted(annotation: Site) -> Site:
    """Return the expression inside a quoted annotation."""
    node = annotation.node
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        tree = parse(b"(%b\n)" % node.value.encode(errors="replace"))
        if isinstance(tree, ast.Module) and isinstance(tree.body[0], ast.Expr):
            for inner in ast.walk(tree):
                ast.copy_location(inner, node)
            return annotation.child(tree.body[0].value)
    return annotation


def type_arguments(subscript: Site) -> list[Site]:
    index = subscript.child(subscript.node.slice)
    return [*map(index.child, index.node.elts)] if isinstance(index.node, ast.Tuple) else [index]


class Values:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.ancestry = names.project.memo(self._ancestry)
        self.bases = names.project.memo(self._bases)
        self._of = names.project.memo(self._evaluate)
        self._stores = names.project.memo(self._attribute_stores)

    def of(self, site: Site, steps: int = _MAX_STEPS) -> list[Value]:
        return self._of(site, steps) if steps > 0 else [site]

    def literal(self, site: Site) -> Site:
        """Return the one expression that a name stands for, or the site itself."""
        if isinstance(site.node, ast.Name | ast.Attribute):
            values = self.of(site)
            if len(values) == 1 and isinstance(values[0], Site):
                return values[0]
        return site

    def constant(self, site: Site, depth: int = _MAX_CONSTANT_DEPTH) -> Any:
        """Return plain data, in which whatever is computed is DYNAMIC."""
        site = self.literal(site)

        def inner(node: ast.AST) -> Any:
            return self.constant(site.child(node), depth - 1) if depth else DYNAMIC

        match site.node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [inner(item) for item in items]
            case ast.Dict(keys, items):
                pairs = zip(keys, items, strict=True)
                return {k.value: inner(v) for k, v in pairs if isinstance(k, ast.Constant)}
            case ast.BinOp(left, ast.Add(), right):
                texts = inner(left), inner(right)
                return "".join(texts) if all(isinstance(t, str) for t in texts) else DYNAMIC
            case ast.Call(callee, arguments, keywords) if function := self._text_function(site):
                given = [inner(node) for node in arguments]
                if function not in _TEXT_FUNCTIONS.values():  # it is a method
                    given.insert(0, inner(getattr(callee, "value", callee)))
                return _text_from(function, given, {k.arg: inner(k.value) for k in keywords})
        return DYNAMIC

    def _text_function(self, call: Site) -> Callable[..., Any] | None:
        """Return the standard library's text function that a call applies, if it is one."""
        callee = call.child(call.node.func)
        for each in self.names.referents(callee):
            if isinstance(each, External) and each.dotted in _TEXT_FUNCTIONS:
                return _TEXT_FUNCTIONS[each.dotted]
        name = getattr(callee.node, "attr", "")
        return getattr(str, name) if name in _TEXT_METHODS else None

    def classes(self, owner: Site) -> list[Site]:
        """Return a class and its ancestors in the project."""
        return [each for each in self.ancestry(owner) if isinstance(each, Site)]

    def outside_bases(self, owner: Site) -> list[str]:
        return [each.dotted for each in self.ancestry(owner) if isinstance(each, External)]

    def are_related(self, one: Site, other: Site) -> bool:
        return one in self.ancestry(other) or other in self.ancestry(one)

    def members(self, owners: Iterable[Site], name: str) -> list[Site]:
        """Return the bindings of a name in the body of the first class that has any."""
        found = (self.names.bindings(Variable(owner, name)) for owner in owners)
        return next(filter(None, found), [])

    def _bases(self, owner: Site) -> list[Site | External]:
        found: list[Site | External] = []
        for base in owner.node.bases:
            site = owner.child(base)
            if isinstance(base, ast.Subscript):
                site = site.child(base.value)
            named = self._named_classes(site, _MAX_STEPS)
            found += [each for each in named if each != owner][:1] or [External(last_name(base))]
        return found

    def _named_classes(self, site: Site, steps: int) -> Iterator[Site | External]:
        """As `of`, but by names alone, so that finding a base never needs any class's bases."""
        for referent in self.names.referents(site):
            if isinstance(referent, External):
                yield referent
            bindings = self.names.bindings(referent) if isinstance(referent, Variable) else []
            for binding in dict.fromkeys(latest_first(bindings, site)):
                if binding.is_class:
                    yield binding
                elif steps and (value := assigned_value(binding)):
                    yield from self._named_classes(value, steps // 2)

    def _ancestry(self, owner: Site) -> list[Site | External]:
        found: dict[Site | External, None] = {}
        pending: list[Site | External] = [owner]
        while pending and len(found) < _MAX_ANCESTORS:
            each = pending.pop()
            if each not in found:
                found[each] = None
                pending += reversed(self.bases(each)) if isinstance(each, Site) else ()
        return list(found)

    def _evaluate(self, site: Site, steps: int) -> list[Value]:
        return list(dict.fromkeys(self._candidates(site, steps)))[:_MAX_VALUES] or [site]

    def _candidates(self, site: Site, steps: int) -> Iterator[Value]:
        match site.node:
            case ast.Name(name):
                yield from self._of_referents(self.names.lookup(site, name), steps)
            case ast.Attribute(owner, name) if _chain_length(site.node) < 30:
                for value in self.of(site.child(owner), steps):
                    yield from self._attribute(value, name, steps)
            case ast.Call(_, [_, value]) if last_name(site.node) == "cast":
                yield from self.of(site.child(value), steps - 1)
            case ast.Call(callee):
                for each in self.of(site.child(callee), steps):
                    yield from self._result(each, site, steps - 1)
            case ast.Await(value) | ast.NamedExpr(_, value):
                yield from self.of(site.child(value), steps)
            case ast.IfExp(_, first, second):
                for node in (first, second):
                    yield from self.of(site.child(node), steps - 1)
            case ast.BoolOp(_, options):
                for node in options:
                    yield from self.of(site.child(node), steps - 1)
            case ast.Subscript(generic) if getattr(site.parent.node, "func", None) is site.node:
                yield from filter(_is_class, self.of(site.child(generic), steps - 1))

    def _of_referents(self, referents: list[Referent], steps: int) -> Iterator[Value]:
        for referent in referents:
            if isinstance(referent, Variable):
                for binding in self.names.bindings(referent)[:_MAX_VALUES]:
                    yield from self._bound(binding, steps - 1)
            else:
                yield referent

    def _bound(self, binding: Site, steps: int) -> list[Value]:
        if binding.is_class or binding.is_function:
            return [binding]
        if isinstance(binding.node, ast.arg):
            return self._parameter(binding, steps) or [binding]
        value = assigned_value(binding)
        found = self.of(value, steps) if value else []
        statement = binding.parent
        if isinstance(statement.node, ast.AnnAssign) and all(map(_is_vague, found)):
            return self._instances(statement.child(statement.node.annotation), steps) or found
        return found or [binding]

    def _parameter(self, parameter: Site, steps: int) -> list[Value]:
        function = parameter.parent.parent
        is_method = function.is_function and function.scope.is_class
        is_first = parameters(function)[0] is parameter.node
        if is_method and is_first and not has_decorator(function, "staticmethod"):
            owner = function.scope
            return [owner if has_decorator(function, "classmethod") else Instance(owner)]
        annotation = parameter.node.annotation
        return self._instances(parameter.child(annotation), steps) if annotation else []

    def _instances(self, annotation: Site, steps: int) -> list[Value]:
        if steps <= 0:
            return []
        site = unquoted(annotation)
        match site.node:
            case ast.BinOp(left, ast.BitOr(), right):
                options = [site.child(left), site.child(right)]
            case ast.Subscript() if last_name(site.node) in _WRAPPING_TYPES:
                options = type_arguments(site)
            case ast.Subscript(generic):
                options = [site.child(generic)]
            case _:
                return [
                    Instance(each) if isinstance(each, Site) else each
                    for each in self._named_classes(site, steps)
                    if isinstance(each, Site) or not each.dotted.startswith(_VAGUE_TYPES)
                ]
        return [each for option in options for each in self._instances(option, steps - 1)]

    def _attribute(self, owner: Value, name: str, steps: int) -> Iterator[Value]:
        if isinstance(owner, External):
            yield owner._replace(dotted=f"{owner.dotted}.{name}")
        elif isinstance(owner, Package):
            yield from self._of_referents(self.names.member(owner, name), steps)
        elif isinstance(owner, Instance):
            yield from self._class_attribute(owner.of, self.classes(owner.of), name, steps)
        elif owner.is_class:
            yield from self._class_attribute(owner, self.classes(owner), name, steps)
        elif isinstance(owner.node, ast.Call) and last_name(owner.node) == "super":
            for home in [up for up in owner.ancestors() if up.is_class][:1]:
                yield from self._class_attribute(home, self.classes(home)[1:], name, steps)

    def _class_attribute(
        self, owner: Site, classes: list[Site], name: str, steps: int
    ) -> Iterator[Value]:
        bindings = self.members(classes, name)
        if not any(binding.is_function or binding.is_class for binding in bindings):
            bindings = bindings + [s for each in classes for s in self._stores(each, name)]
        for binding in bindings[:_MAX_VALUES]:
            if binding.is_function and has_decorator(binding, "property", "cached_property"):
                yield from self._returned(binding, steps - 1)
            else:
                yield from self._bound(binding, steps - 1)
        if not bindings:
            bases = self.outside_bases(owner)
            plain = ("abc.", *_VAGUE_TYPES)
            yield from (External(f"{b}.{name}") for b in bases if not b.startswith(plain))

    def _attribute_stores(self, owner: Site, name: str) -> list[Site]:
        module = owner.module
        return [
            site
            for site in module.sites(name, owner, is_assigned)
            if isinstance(site.node, ast.Attribute) and isinstance(site.node.ctx, ast.Store)
            if getattr(site.node.value, "id", None) == "self"
        ]

    def _result(self, callee: Value, call: Site, steps: int) -> Iterable[Value]:
        if isinstance(callee, External) and callee.dotted != "super":
            is_builtin = "." not in callee.dotted or callee.dotted.startswith(_VAGUE_TYPES)
            return [] if is_builtin else [External(callee.dotted, (*callee.calls, call))]
        if isinstance(callee, Site) and callee.is_class:
            return [Instance(callee)]
        if isinstance(callee, Site) and callee.is_function:
            return self._returned(callee, steps)
        return []

    def _returned(self, function: Site, steps: int) -> list[Value]:
        if steps <= 0:
            return []
        annotation = function.node.returns
        declared = self._instances(function.child(annotation), steps) if annotation else []
        if any(isinstance(each, Instance) for each in declared):
            return declared
        returns = function.module.declarations(function, "return")
        results = [site.child(site.node.value) for site in returns if site.node.value]
        found = [each for result in results[:_MAX_VALUES] for each in self.of(result, steps)]
        return declared if declared and all(map(_is_vague, found)) else found


def _text_from(function: Callable[..., Any], given: list[Any], keywords: dict[Any, Any]) -> Any:
    """Apply a text function. The result is DYNAMIC if an argument is computed or does not fit."""
    if math.prod(len(str(each)) for each in (*given, *keywords.values())) > _MAX_TEXT_PRODUCT:
        return DYNAMIC
    try:
        return function(*given, **keywords)
    except (TypeError, AttributeError, ValueError, OverflowError):
        return DYNAMIC


def _is_class(value: Value) -> bool:
    return isinstance(value, External) or (isinstance(value, Site) and value.is_class)


def _is_vague(value: Value) -> bool:
    """Say whether an annotation says more than the value does."""
    if not isinstance(value, Site) or value.is_class or value.is_function:
        return False
    if isinstance(value.node, ast.Constant):
        return value.node.value is None
    return isinstance(value.node, ast.Name | ast.Attribute | ast.Call | ast.arg)


def _chain_length(node: ast.AST) -> int:
    length = 0
    while isinstance(node, ast.Attribute | ast.Call) and length < 100:
        node = node.value if isinstance(node, ast.Attribute) else node.func
        length += 1
    return length


def base_names(values: Values, owner: Site) -> list[str]:
    """Return the last names of its bases outside the project, at any depth."""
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
    return any(base in _ENUM_BASES for base in base_names(values, owner))
