"""Rewrites the texts that a framework takes from a tool's docstring.

Frameworks differ in what they take, so each text is found by what the request holds.
"""

import ast
import inspect
import re
import sys
from collections.abc import Mapping
from textwrap import wrap
from typing import Any

from schemalint.edits import EditRefused
from schemalint.rewrite.layout import LINE_LENGTH, escaped
from schemalint.rewrite.literals import Spans

_SECTION = re.compile(r"^(?:\w[\w -]*:.*\n +\S|\w[\w ]*\n-{3}|:\w)", re.M)
# Some parser may take such a line for a section, or for a part of one.
_MARKUP = re.compile(
    r"[ :@]|```|>>>|[-=]{3}|(?:other |keyword )?(?:arg|argument|param|parameter|return|yield|raise"
    r"|receive|exception|example|attribute|function|method|classe|module|warn|warning)s? *:",
    re.I,
)
_MORE = r"(?:\n+(?P=indent) +\S.*)*"
_ENTRIES = {
    "sphinx": rf":(?:param|arg|key)\w* (?:[^:\n]+ )?NAME *:(?P<text>.*{_MORE})(?:\n:type .*)?",
    "google": rf"NAME(?: *\(.*?\))? *:(?P<text>.*{_MORE})",
    "numpy": rf"NAME(?: *:.*)?(?P<text>{_MORE})$",
}
_EMPTY_SECTION = re.compile(r"\n*^(?:(?:Args|Arguments):$(?!\n+ )|Parameters\n-+$(?!\n\S))", re.M)
_XML = re.compile(r"</?summary>|\s*<returns>.*</returns>", re.S)  # pydantic-ai adds these tags.


def same_words(one: object, other: str) -> bool:
    return isinstance(one, str) and one.split() == other.split()


def _words(text: str) -> str:
    """A pattern for a text, however its words are spaced."""
    return r"\s+".join(map(re.escape, text.split()))


class Docstring:
    """`sent` is the tool's description in the request.

    A method that sets a text returns what will be sent, or None if the text can't stand here.
    """

    def __init__(self, node: Any, library: str, sent: str) -> None:
        self._raw = ast.get_docstring(node, clean=False) or ""
        self._library, self._sent = library, sent
        self._text = self._original = re.sub(r"(?m) +$", "", inspect.cleandoc(self._raw)).rstrip()
        self._starts_below = self._raw.lstrip(" ").startswith("\n")
        self._margin = " " * node.body[0].col_offset
        self._is_one_line = node.body[0].lineno == node.lineno
        self._around = self._summary_in(sent)
        self._summary = self._around[1] if self._around else ""

    @property
    def gives_description(self) -> bool:
        return self._around is not None

    @property
    def is_changed(self) -> bool:
        return self._text != self._original

    def _summary_in(self, sent: str) -> tuple[str, str, str] | None:
        """The longest start of the docstring that was sent, between what was sent around it."""
        ends = [len(self._text), *(each.start() for each in _SECTION.finditer(self._text))]
        if not sent:
            return ("", "", "") if 0 in ends else None
        for end in sorted(ends, reverse=True):
            summary = self._text[:end].rstrip()
            words = _words(summary)
            if summary and (found := re.fullmatch(rf"(?s)\s*(<summary>|){words}(.*)", sent)):
                after = found[2].rstrip()
                if found[1] or all(word in self._text[end:] for word in after.split()):
                    return found[1], summary, after
        return None

    def set_summary(self, text: str) -> str | None:
        if self._around is None or self._is_one_line:
            return None
        (before, old, after), sent = self._around, self._sent
        text = _XML.sub("", text.replace(after, "")) if after else text
        section, extended = _SECTION.search(old, 1), re.match(rf"\s*{_words(old)}(?=\s)", text)
        if section and extended:  # Added text must not read as a part of the last section.
            prose = old[: section.start()].rstrip()
            text = prose + text[extended.end() :].rstrip() + old[len(prose) :]
        kept = {line.strip(): line for line in old.split("\n")}
        lines: list[str] = []
        for line in text.strip().expandtabs().splitlines():
            if line.strip() in kept and line.strip():
                lines.append(kept[line.strip()])
            elif line.strip() or "\n\n" in sent:  # LangChain may join paragraphs.
                lines += self._wrapped(line, "", "") or [""]
        rest = self._text[len(old) :]
        is_verbatim = not rest and (self._is_raw(sent) or bool(re.search(r"(?m)^Args:", old)))
        new = [line for line in lines if line.strip() not in kept]
        if not lines or (any(map(_MARKUP.match, new)) and not is_verbatim):
            return None
        self._summary = summary = "\n".join(lines).lstrip()
        self._text = summary + ("\n\n" if rest and not old else "") + rest
        if not rest and len(lines) > 1 and self._library == "langchain":
            self._starts_below = True  # LangChain removes only an indent that all lines have.
        if not rest and self._is_raw(sent):
            is_kept = "\n " in sent if "\n" in self._raw else sys.version_info < (3, 13)
            return self._value(self._margin * is_kept)
        if self._library == "anthropic":  # It sets the first line apart.
            summary = re.sub(r"\n\s*", "\n\n", summary, count=1)
        return before + summary + after

    def has_parameter(self, name: str, sent: str) -> bool:
        return bool(sent and self._entry(name, sent))

    def set_parameter(self, name: str, sent: Mapping[str, str], text: str) -> str | None:
        """`sent` has each parameter's present description, in their order."""
        entries = {key: self._entry(key, each) for key, each in sent.items()}
        read = {key: entry for key, entry in entries.items() if entry and sent[key]}
        if not read or (sent[name] and name not in read):
            return None
        style, model = entries[name] or next(iter(read.values()))
        indent = model["indent"]
        if entries[name]:
            start, end = model.span("text")
            head = self._text[model.start() : start]
        else:
            head = indent + {"sphinx": ":param {}:", "google": "{}:"}.get(style, "{}").format(name)
            earlier = [read[key][1].end() for key in [*sent][: [*sent].index(name)] if key in read]
            start = end = max(earlier, default=model.start() - 1)
        inner = indent + "    "
        first = inner if style == "numpy" else f"{head} "
        lines = self._wrapped(" ".join(text.split()), first, inner)
        lines = [lines[0][len(first) :], *(line.strip() for line in lines[1:])]
        if any(map(_MARKUP.match, lines[1:])):
            lines = [" ".join(text.split())]
        if start < 0 or (style == "numpy" and _MARKUP.match(lines[0])):
            return None
        body = (f"\n{inner}" if style == "numpy" else " ") + f"\n{inner}".join(lines)
        new = body if entries[name] else f"\n{head}{body}"
        self._text = self._text[:start] + new + self._text[end:]
        return (" " if self._library == "langchain" else "\n").join(lines)

    def remove_parameter(self, name: str, sent: str) -> None:
        if sent and (entry := self._entry(name, sent)):
            start, end = entry[1].span()
            text = self._text[: max(start - 1, 0)] + self._text[end:]
            self._text = _EMPTY_SECTION.sub("", text).rstrip()
            if self._text != text.rstrip() and self._library == "langchain":
                raise EditRefused("LangChain may refuse a docstring that has no Args")

    def written(self, source: str, node: Any) -> str:
        """The source with this docstring in `node`."""
        spans, first = Spans(source), node.body[0]
        start, end = spans.of(first)
        margin = spans.margin(start)
        literal = f'"""{self._value(margin, escaped(self._text))}"""'
        if ast.get_docstring(node) is not None:
            return source[:start] + literal + source[end:]
        start = spans.of([*getattr(first, "decorator_list", ()), first][0])[0]
        above = re.search(r"(?:^[ \t]*(?:#.*)?\n)*^.*\Z", source[:start], re.M)
        assert above is not None
        return f"{source[: above.start()]}{margin}{literal}\n{source[above.start() :]}"

    def _value(self, margin: str, text: str | None = None) -> str:
        lines = [""] * self._starts_below + (text or self._text).split("\n")
        if len(lines) == 1:
            return lines[0]
        return "\n".join([lines[0], *(line and margin + line for line in lines[1:]), margin])

    def _is_raw(self, sent: str) -> bool:
        """Whether it is sent as Python holds it, with its indent."""
        is_shown = "\n" in self._raw and self._library != "langchain"
        return sent == self._raw if is_shown else self._library in ("mcp", "openai")

    def _entry(self, name: str, sent: str) -> tuple[str, re.Match[str]] | None:
        for style, entry in _ENTRIES.items():
            pattern = "(?m)^(?P<indent> *)" + entry.replace("NAME", re.escape(name))
            for found in re.compile(pattern).finditer(self._text, len(self._summary)):
                is_numpy = bool(re.search(r"\n-{3}", self._text[: found.start()]))
                if same_words(found["text"], sent) and is_numpy == (style == "numpy"):
                    return style, found
        return None

    def _wrapped(self, text: str, first: str, others: str) -> list[str]:
        width = LINE_LENGTH - len(self._margin) - len('""""""')
        options: Any = {"break_long_words": False, "break_on_hyphens": False}
        return wrap(text, width, initial_indent=first, subsequent_indent=others, **options)
