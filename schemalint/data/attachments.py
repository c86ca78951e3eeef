"""Images and PDFs in an input. They are known by their content, which is read when it is sent."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from schemalint.data.cells import as_object, as_structure
from schemalint.data.conversations import Part, is_parts, json_text, read_content, reference_of
from schemalint.data.tables import is_blank, mostly
from schemalint.errors import SchemalintError
from schemalint.schema.vocabulary import words

MAX_FILE_BYTES = 20 * 1024 * 1024

_PDF = "application/pdf"
_MEDIA_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp", _PDF}
IMAGE_WORDS = {"image", "images", "img", "photo", "picture", "screenshot"}
_URL = re.compile(r"(?!file:)[a-z][a-z0-9]+://\S+", re.IGNORECASE)
_FILE_NAME = re.compile(r"[^\n]{1,1000}\.(png|jpe?g|gif|webp|pdf|bmp|tiff?|heic)", re.IGNORECASE)


@dataclass(frozen=True)
class Attachment:
    """`identity` is the SHA-256 of the content, or the URL of a file that we never fetch."""

    identity: str
    media_type: str
    source: Path | bytes | str = field(compare=False, repr=False)  # a str is a URL or a data URL
    detail: str | None = None

    def __str__(self) -> str:
        shown = self.identity if is_url(self.identity) else self.identity[:16]
        return f"[{'PDF' if self.media_type == _PDF else 'image'} {shown}]"

    def part(self) -> Part:
        """The content part that a request holds."""
        url = self._url()
        if self.media_type != _PDF:
            detail = {"detail": self.detail} if self.detail else {}
            return {"type": "image_url", "image_url": {"url": url, **detail}}
        if is_url(url):
            return {"type": "file", "file": {"file_id": url, "format": _PDF}}
        # The file's own name could give the label away.
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}

    def _url(self) -> str:
        if isinstance(self.source, str):
            return self.source
        try:
            content = _read(self.source) if isinstance(self.source, Path) else self.source
        except ValueError as error:
            raise SchemalintError(f"{self.source!s} {error}") from error
        if hashlib.sha256(content).hexdigest() != self.identity:
            raise SchemalintError(f"{self.source!s} has changed since the data was read")
        return f"data:{self.media_type};base64,{base64.b64encode(content).decode()}"


class Files:
    """Finds the files that cells name: beside the data file, or else in the working directory."""

    def __init__(self, data: Path | None = None) -> None:
        self._folders = list(dict.fromkeys([(data or Path()).parent.resolve(), Path.cwd()]))
        self._known: dict[str, Attachment] = {}

    def in_cell(self, cell: Any) -> list[Attachment | Part]:
        """The files that a cell names, or its content parts."""
        value = [] if is_blank(cell) else as_structure(cell)
        has_text = isinstance(value, list) and any("text" in (as_object(p) or ()) for p in value)
        if has_text or is_parts(value):
            return list(map(self.in_part, read_content(value)[0]))
        return list(map(self._attach, _references(value)))

    def in_part(self, part: Part) -> Attachment | Part:
        """The file that a content part names, or else the part."""
        if (reference := reference_of(part)) is not None:
            attachment = self._attach(reference, pdf=part["type"] == "file")
            return replace(attachment, detail=part.get("image_url", {}).get("detail"))
        if part["type"] == "image":
            raise ValueError(f"the part {json_text(part):.40} has no path, URL or data")
        return part

    def _attach(self, reference: Any, *, pdf: bool = False) -> Attachment:
        """Raises ValueError, whose text says what is wrong with the file."""
        if isinstance(reference, bytes):
            return _identified(reference, reference)
        reference = str(reference).strip()
        if is_url(reference):
            pdf = pdf or _name_in(reference).lower().endswith(".pdf")
            return Attachment(reference, _PDF if pdf else "image/*", reference)
        if reference not in self._known:
            try:
                self._known[reference] = self._load(reference)
            except ValueError as error:
                raise ValueError(f"{reference[:100]!r} {error}") from error
        return self._known[reference]

    def _load(self, reference: str) -> Attachment:
        if reference.startswith("data:"):
            try:
                content = base64.b64decode(reference.partition(",")[2])
            except ValueError as error:
                raise ValueError("is not valid base64") from error
            return _identified(content, reference)
        name = reference.removeprefix("file://")
        for folder in self._folders:
            for path in (folder / name, folder / name.replace("\\", "/")):
                with suppress(OSError):  # The name may be too long for a file.
                    if path.is_file():
                        return _identified(_read(path), path)
        raise ValueError(f"is not a file in {' or '.join(map(str, self._folders))}")


def is_url(text: Any) -> bool:
    return isinstance(text, str) and _URL.fullmatch(text.strip()) is not None


def _references(cell: Any) -> list[Any]:
    """A cell may name one file or a list of them."""
    value = as_structure(cell)
    return list(map(_unwrapped, value if isinstance(value, list | tuple) else [value]))


def names_files(cell: Any) -> bool:
    """Whether a cell holds images or PDFs, or their paths or URLs."""
    return bool(found := _references(cell)) and all(map(_is_reference, found))


def holds_files(title: str, cells: Sequence[Any]) -> bool:
    """Whether a sample of a column is images or PDFs: paths, URLs, bytes or content parts."""
    any_url = not IMAGE_WORDS.isdisjoint(words(title))
    return mostly(
        lambda c: names_files(c) or is_parts(as_structure(c)) or (any_url and is_url(c)), cells
    )


def _is_reference(value: Any) -> bool:
    if isinstance(value, bytes):
        return _media_type(value) in _MEDIA_TYPES
    if not isinstance(value, str | Path):
        return False
    text = str(value).strip()
    inline = text.startswith(("data:image/", f"data:{_PDF}"))
    return inline or _FILE_NAME.fullmatch(_name_in(text)) is not None


def _name_in(reference: str) -> str:
    return re.split(r"[?#]", reference)[0] if is_url(reference) else reference


def _unwrapped(value: Any) -> Any:
    """Hugging Face keeps an image as its bytes and its path, or as the URL of a copy."""
    if isinstance(value, Mapping) and (value.keys() == {"bytes", "path"} or "src" in value):
        return value.get("bytes") or value.get("path") or value.get("src")
    return value


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from error


def _media_type(content: bytes) -> Any:
    import filetype  # The linter reads logs without it.

    return filetype.guess_mime(content)


def _identified(content: bytes, source: Path | bytes | str) -> Attachment:
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"is over {MAX_FILE_BYTES >> 20} MB, the limit for an image or a PDF")
    media_type = _media_type(content)
    if media_type not in _MEDIA_TYPES:
        raise ValueError("is not a PNG, JPEG, GIF, WebP or PDF file")
    return Attachment(hashlib.sha256(content).hexdigest(), media_type, source)
