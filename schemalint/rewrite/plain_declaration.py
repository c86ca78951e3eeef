"""Edits a field of a dataclass or a TypedDict, whose settings belong in its annotation."""

import ast

import libcst as cst

from schemalint.edits import EditRefused
from schemalint.rewrite.declaration import Declaration, annotated_parts, is_literal
from schemalint.rewrite.layout import Brackets, Item, arguments, around, code, is_named


class PlainDeclaration(Declaration):
    def configure(self, **settings: str | int | Brackets | None) -> None:
        if not self._follows_langchain():
            return super().configure(**settings)
        if any(value is not None for name, value in settings.items() if name != "description"):
            raise EditRefused(f"LangChain reads only a description from the type of {self._name}")
        if "description" in settings:
            self._describe_for_langchain(str(settings["description"] or ""), None)

    def describe(self, text: str, present: str | None) -> None:
        if self._follows_langchain():
            return self._describe_for_langchain(text, present)
        super().describe(text, present)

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
        listed.items[2:3] = [Item(text)] if text else []
        self.write(listed.between(*around(self.node, annotated), style))
