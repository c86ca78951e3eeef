"""Edits one field's declaration: its annotation, its default and its `Field(...)` call."""

import ast
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import libcst as cst

from schemalint.edits import EditRefused
from schemalint.rewrite.imports import Imports
from schemalint.rewrite.layout import (
    Brackets,
    Element,
    Style,
    arguments,
    around,
    code,
    is_named,
    members,
    spread,
)
from schemalint.rewrite.pieces import ClassBody

_QUALIFIERS = ("NotRequired", "Required", "ReadOnly", "Final")
_HOLDERS = (*_QUALIFIERS, "Optional", "Union", "list", "List", "Sequence", "set", "Set")


class FieldEditor:
    """Each change is written straight into the class's body.

    `present` is the description as it was last evaluated, or None if that is not known.
    """

    def __init__(
        self,
        name: str,
        body: ClassBody,
        owner: Any,
        imports: Imports,
        style: Style,
        present: str | None,
    ) -> None:
        self._present = present or ""
        self.node = cst.ensure_type(body.get(name).body[0], cst.AnnAssign)
        self.style = style
        self._name, self._body, self._owner, self._imports = name, body, owner, imports
        self._field = imports.local_name("Field", "pydantic", owner) or "Field"

    def write(self, text: str) -> None:
        """When a line is split its comment stays on the first, where `noqa` and the like act."""
        line = self._body.get(self._name)
        if "\n" in text and "\n" not in code(self.node):
            text = text.replace("\n", code(line.trailing_whitespace).rstrip() + "\n", 1)
            line = line.with_changes(trailing_whitespace=cst.TrailingWhitespace())
        self.node = self.style.parse(text)
        self._body.put(self._name, line.with_changes(body=[self.node]))

    def configure(self, **settings: str | int | Brackets | None) -> None:
        """Set keywords of `Field`, or remove them with None."""
        for keyword, value in settings.items():
            holders = [at for at, call in enumerate(self._calls()) if keyword in _keywords(call)]
            if value is not None:
                self._set(holders[-1] if holders else self._last_call(), keyword, value)
                continue
            for at in holders:
                listed = Brackets.of(self._calls()[at])
                del listed.items[_keywords(self._calls()[at]).index(keyword)]
                self._write_call(at, listed)

    def describe(self, text: str) -> None:
        calls = [call for call in self._calls() if "description" in _keywords(call)]
        given = calls[-1].args[_keywords(calls[-1]).index("description")].value if calls else None
        if given is None and self._present and not self._body.has_docstring(self._name):
            raise EditRefused(f"the description of {self._name} is written elsewhere")
        if given is None or is_literal(given):
            return self.configure(description=text or None)
        at = self._calls().index(calls[-1])
        margin = self.style.unit * (1 if calls[-1] is self.node.value else 2)
        listed = Brackets.of(calls[-1])
        value = self.style.added_to(code(given), self._present, text, margin)
        listed.items[_keywords(calls[-1]).index("description")].text = f"description={value}"
        self._write_call(at, listed)

    def rename(self, name: str, keys: Sequence[str]) -> None:
        """`keys` are those that it has accepted so far."""
        old: Sequence[cst.Arg] = [
            cst.Arg(cst.SimpleString(self.style.literal(key))) for key in keys
        ]
        for keyword, call in product(("alias", "validation_alias"), self._calls()):
            if keyword in _keywords(call):
                value = call.args[_keywords(call).index(keyword)].value
                is_list = isinstance(value, cst.Call) and is_named(value, "AliasChoices")
                old = cst.ensure_type(value, cst.Call).args if is_list else [cst.Arg(value)]
        others = [arg for arg in old if getattr(arg.value, "evaluated_value", None) != name]
        choices = Brackets(self._imported("AliasChoices", "pydantic") + "(", "", ")", [])
        choices.items = [Element(arg.star + code(arg.value)) for arg in others]
        choices.items.insert(0, Element(self.style.literal(name)))
        self.configure(validation_alias=choices)

    def drop_default(self) -> None:
        before = self.node
        if self.node.value is not None and self.node.value not in self._calls():
            self._refuse_unknown_call()
            self.write(self._without_value())
        self.configure(default=None, default_factory=None)
        if self.node is before:
            raise EditRefused(f"{self._name} has no default here")

    def default_to_none(self) -> None:
        call = self.node.value
        if call is None:
            return self.write(f"{self._without_value()} = None")
        if not isinstance(call, cst.Call) or call not in self._calls():
            raise EditRefused(f"{self._name} is set up by {code(call)}")
        listed = Brackets.of(call)
        if "default" in _keywords(call):  # It can only be `...`.
            del listed.items[_keywords(call).index("default")]
        listed.items.insert(0, Element("default=None"))
        self._write_call(-1, listed)

    def whole_type(self) -> cst.BaseExpression:
        """The type of the field with its None, and without its metadata."""
        return (annotated_parts(self._annotation()) or [self._annotation()])[0]

    def allow_null(self) -> None:
        part = self._annotation()
        while isinstance(part, cst.Subscript) and is_named(part, "Annotated"):
            if "json_schema_input_type" in code(part):  # null inside it would not be offered
                break
            part = arguments(part)[0]
        text = code(part.with_changes(lpar=[], rpar=[]))
        if optional := self._imports.local_name("Optional", "typing", self._owner):
            text = f"{optional}[{text}]"
        elif isinstance(part, cst.SimpleString):
            text = self.style.literal(f"{part.evaluated_value!s} | None")
        else:
            text += " | None"
        self.write(text.join(around(self.node, part)))
        if self._calls() and "\n" not in code(self.node):
            self._write_call(-1, Brackets.of(self._calls()[-1]))

    def value_type(self) -> cst.BaseExpression:
        """The type of the field's value, or of its entries, None aside."""
        found = _value_types(self.node.annotation.annotation)
        if len(found) != 1:
            raise EditRefused(f"{self._name} holds values of several types")
        return found[0]

    def retype(self, part: cst.BaseExpression, text: str) -> None:
        """Replace a part of the annotation, and lay the whole of it out again."""
        statement = self.style.parse(text.join(around(self.node, part)))
        head, tail = around(statement, annotation := statement.annotation.annotation)
        beside = head + (re.match(r".*?\(|.*", tail) or [""])[0]
        self.write(head + spread(annotation, self.style, "", beside) + tail)
        if self.node.value in self._calls() and "\n" not in tail:
            self._write_call(-1, Brackets.of(self._calls()[-1]))

    def annotate(self, part: cst.BaseExpression, metadata: str) -> None:
        """Put a part of the annotation in `Annotated`, unless it is first in one."""
        text = f"{code(part)}, {metadata}"
        if not re.search(r"\bAnnotated\[\s*\0\s*,", "\0".join(around(self.node, part))):
            text = f"{self._imported('Annotated', 'typing')}[{text}]"
        self.retype(part, text)

    def _imported(self, name: str, library: str) -> str:
        return self._imports.name(name, library, self._owner)

    def _annotation(self) -> cst.BaseExpression:
        part = self.node.annotation.annotation
        while isinstance(part, cst.Subscript) and is_named(part, *_QUALIFIERS):
            part = arguments(part)[0]
        return part

    def _calls(self) -> list[cst.Call]:
        """Its calls of `Field`, of which a later one overrides an earlier."""
        parts = [*annotated_parts(self._annotation()), self.node.value]
        calls = [part for part in parts if isinstance(part, cst.Call)]
        return [call for call in calls if is_named(call, "Field", "field", self._field)]

    def _last_call(self) -> int:
        if not self._calls():
            self._refuse_unknown_call()
            default = f"default={code(self.node.value)}" if self.node.value else ""
            function = self._imported("Field", "pydantic")
            self.write(f"{self._without_value()} = {function}({default})")
        call = self._calls()[-1]
        if is_named(call, "field") or any(argument.star for argument in call.args):
            raise EditRefused(f"the settings of {self._name} are not spelt out")
        return -1

    def _refuse_unknown_call(self) -> None:
        value = self.node.value
        if isinstance(value, cst.Call) and not is_named(value, "dict", "list", "set", "tuple"):
            raise EditRefused(f"{self._name} is set up by {code(value.func)}()")

    def _set(self, at: int, keyword: str, value: str | int | Brackets) -> None:
        call, style = self._calls()[at], self.style
        margin = style.unit * (1 if call is self.node.value else 2)
        text = value.joined() if isinstance(value, Brackets) else style.literal(value)
        fits = style.fits(f"{margin}{keyword}={text},")
        if isinstance(value, str) and not fits:
            text = style.paragraph(value, margin)
        elif isinstance(value, Brackets) and not fits:
            text = value.split(margin, style)
        listed = Brackets.of(call)
        if keyword in _keywords(call):
            listed.items[_keywords(call).index(keyword)].text = f"{keyword}={text}"
        else:
            listed.items.append(Element(f"{keyword}={text}"))
        self._write_call(at, listed)

    def _write_call(self, at: int, listed: Brackets) -> None:
        is_value = self._calls()[at] is self.node.value
        if not is_value and not listed.fits(*around(self.node, self._calls()[at]), self.style):
            annotated = cst.ensure_type(self._annotation(), cst.Subscript)
            head, tail = around(self.node, annotated)
            self.write(Brackets.of(annotated).between(head, tail, self.style, split=True))
        if is_value and not listed.items:
            self.write(self._without_value())
        else:
            self.write(listed.between(*around(self.node, self._calls()[at]), self.style))

    def _without_value(self) -> str:
        return code(self.node.with_changes(value=None, equal=cst.MaybeSentinel.DEFAULT))


def is_literal(text: cst.BaseExpression) -> bool:
    """Whether a description is None, or a string in which nothing is computed."""
    if isinstance(text, cst.ConcatenatedString):
        return is_literal(text.left) and is_literal(text.right)
    return isinstance(text, cst.SimpleString) or code(text) == "None"


def annotated_parts(annotation: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The type and the metadata of an `Annotated`, or nothing if it is not one."""
    if isinstance(annotation, cst.Subscript) and is_named(annotation, "Annotated"):
        return arguments(annotation)
    return []


def _value_types(annotation: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(annotation, cst.Subscript) and is_named(annotation, *_HOLDERS):
        inner = arguments(annotation)
    elif (inner := annotated_parts(annotation)[:1] or members(annotation)) == [annotation]:
        return [] if code(annotation) == "None" else inner
    return [found for part in inner for found in _value_types(part)]


def _keywords(call: cst.Call) -> list[str]:
    """The only positional parameter of `Field` is the default."""
    return [arg.keyword.value if arg.keyword else arg.star or "default" for arg in call.args]


class PlainFieldEditor(FieldEditor):
    """A field of a dataclass or a TypedDict, whose settings belong in its annotation."""

    def configure(self, **settings: str | int | Brackets | None) -> None:
        if not self._follows_langchain():
            return super().configure(**settings)
        if any(value is not None for name, value in settings.items() if name != "description"):
            raise EditRefused(f"LangChain reads only a description from the type of {self._name}")
        if "description" in settings:
            self._describe_for_langchain(str(settings["description"] or ""), None)

    def describe(self, text: str) -> None:
        if self._follows_langchain():
            return self._describe_for_langchain(text, self._present)
        super().describe(text)

    def drop_default(self) -> None:
        whole = self.node.annotation.annotation
        inner = (annotated_parts(whole) or [whole])[0]
        if isinstance(inner, cst.Subscript) and is_named(inner, "NotRequired"):
            if self._is_total():
                return self.retype(inner, code(arguments(inner)[0]))
            self.retype(inner.value, self._imported("Required", "typing"))
        elif not self._is_total():
            self.retype(whole, f"{self._imported('Required', 'typing')}[{code(whole)}]")
        else:
            super().drop_default()

    def _last_call(self) -> int:
        inside = [call for call in self._calls() if call is not self.node.value]
        if inside:
            return len(inside) - 1
        annotation, call = self._annotation(), f"{self._imported('Field', 'pydantic')}()"
        if parts := annotated_parts(annotation):
            self.retype(parts[-1], f"{code(parts[-1])}, {call}")
        else:
            self.annotate(annotation, call)
        return 0

    def _is_total(self) -> bool:
        return "total=False" not in map(ast.unparse, self._owner.keywords)

    def _follows_langchain(self) -> bool:
        """LangChain reads a TypedDict's fields as `Annotated[type, default, "description"]`."""
        if any("dataclass" in ast.unparse(each) for each in self._owner.decorator_list):
            return False
        fields = (cst.ensure_type(f.body[0], cst.AnnAssign) for f in self._body.members.values())
        return self._imports.has_package("langchain", "langgraph") or any(
            isinstance(part, cst.SimpleString | cst.ConcatenatedString)
            for field in fields
            for part in annotated_parts(field.annotation.annotation)[2:3]
        )

    def _describe_for_langchain(self, description: str, present: str | None) -> None:
        if not annotated_parts(self._annotation()):
            if not description:
                return
            self.annotate(self._annotation(), "...")
        annotated, style = cst.ensure_type(self._annotation(), cst.Subscript), self.style
        listed = Brackets.of(annotated)
        text = style.paragraph(description, style.unit) if description else ""
        for given in arguments(annotated)[2:3]:
            if not is_literal(given):
                text = style.added_to(code(given), present or "", description, style.unit)
        listed.items[2:3] = [Element(text)] if text else []
        self.write(listed.between(*around(self.node, annotated), style))


class ParameterEditor(PlainFieldEditor):
    """A tool's parameter, which some frameworks let `Annotated[type, "text"]` describe."""

    def describe(self, text: str) -> None:
        if (note := self._note()) is None:
            return super().describe(text)
        annotated, style = cst.ensure_type(self._annotation(), cst.Subscript), self.style
        if not text and len(arguments(annotated)) == 2:
            return self.retype(annotated, code(arguments(annotated)[0]))
        listed, at = Brackets.of(annotated), arguments(annotated).index(note)
        if is_literal(note) or not text:
            value = text and style.paragraph(text, style.unit)
        else:
            value = style.added_to(code(note), self._present, text, style.unit)
        listed.items[at : at + 1] = [Element(value)] if value else []
        self.write(listed.between(*around(self.node, annotated), style))

    def _last_call(self) -> int:
        if note := self._note():  # FastMCP reads the text only where it stands alone.
            self.retype(note, f"{self._imported('Field', 'pydantic')}(description={code(note)})")
        return super()._last_call()

    def _note(self) -> cst.BaseExpression | None:
        if not self._present or any("description" in _keywords(call) for call in self._calls()):
            return None
        extras = annotated_parts(self._annotation())[1:]
        return next((each for each in extras if not isinstance(each, cst.Call)), None)

    def _follows_langchain(self) -> bool:
        return False
