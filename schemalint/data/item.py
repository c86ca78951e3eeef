"""The unit that is asked about and scored."""

from dataclasses import dataclass, field
from typing import Any

from schemalint.data.attachments import Attachment
from schemalint.data.cells import as_text
from schemalint.data.conversations import Turn
from schemalint.data.paths import Row


@dataclass(frozen=True, slots=True)
class Item:
    """One labelled row. `labels` holds JSON data under the class's attribute names.

    `input` is a readable text that differs whenever the request does. It is all that is sent,
    unless there are `messages`: turns in OpenAI's chat shape, with an `Attachment` for each file.
    """

    input: str
    labels: dict[str, Any]
    row: int = 0
    slice: str | None = None
    reasoning: str | None = None
    columns: Row | dict[str, Any] = field(default_factory=dict)
    messages: list[Turn] | None = None
    whole_answer: dict[str, Any] | None = None  # `labels` with its prose, if that is not scored
    alternatives: tuple[dict[str, Any], ...] = ()  # other labels that are right too
    owner: str = ""  # the row's cell in the `--group` column
    family: str = ""  # Near copies share this hash.
    group: str = ""  # Items that count as one share this hash. Without it, an item stands alone.
    wants_calls: bool = False  # It is answered by calls to tools, and not by one object.

    def turns(self) -> list[Turn]:
        """The messages of a request for this item. Files are read here."""
        if self.messages is None:
            return [{"role": "user", "content": self.input}]
        return [turn | {"content": _with_files(turn["content"])} for turn in self.messages]

    def cell(self, name: str) -> Any:
        """The row's cell as the file holds it, by column name or dotted path. Never a label."""
        return self.columns.cell(name) if isinstance(self.columns, Row) else self.columns[name]

    def text(self, name: str) -> str:
        return as_text(self.cell(name))


def _with_files(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return [part.part() if isinstance(part, Attachment) else part for part in content]
