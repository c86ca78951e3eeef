"""The source of a set of tools: where a project defines each, and the patch for other tools."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schemalint.discovery.files import project_root
from schemalint.edits import Edit, EditRefused
from schemalint.errors import SchemalintError
from schemalint.rewrite.docstrings import same_words
from schemalint.rewrite.files import SourceFile, read_source
from schemalint.rewrite.literals import rewrite_json
from schemalint.rewrite.repository import Repository, Use
from schemalint.rewrite.tool_definitions import Key, ToolDefinition, ToolFinder, places_in_json
from schemalint.rewrite.tool_patch import ToolPatch, check_keys_stay, merged_keys
from schemalint.rewrite.values import argument_uses
from schemalint.schema.json_tree import Node
from schemalint.schema.paths import with_value
from schemalint.schema.tool_lists import ToolList
from schemalint.targets.fingerprints import digest
from schemalint.targets.json_source import MAX_BYTES
from schemalint.targets.loading import LoadError
from schemalint.targets.tool_source_values import LoadedTools
from schemalint.targets.variant import Changes


@dataclass(frozen=True)
class _InJson:
    path: Path
    at: tuple[Key, ...]


class ToolSource:
    """`tools` are plain: each has a name, parameters and perhaps a description.

    Only `files` are searched. They are read at once, so that later saves don't upset a run.
    """

    name = "tools"

    def __init__(self, tools: list[Node], files: Sequence[Path]) -> None:
        self.tools, self.files, self.path = tools, list(files), files[0]
        self._finder = ToolFinder(project_root(self.path), [*map(str, files)])
        self._sources = {path: read_source(path) for path in files}
        documents = _documents(self._sources.values())
        self._origins = [
            _origin(self._finder, tool, [*map(str, files)], documents) for tool in tools
        ]
        self.unfound = [
            t["name"] for t, found in zip(tools, self._origins, strict=True) if not found
        ]
        self.fingerprint = self._fingerprint(self._finder, documents)
        texts = {path: file.text for path, file in self._sources.items()}
        self._repository = Repository(self.path, texts)

    @staticmethod
    def find(tools: list[Node], near: Path, used: Collection[str] = ()) -> "ToolSource | None":
        """`used` are the files that the program is known to run or read, which are tried first."""
        files = _files_of(tools, near, used)
        return ToolSource(tools, files) if files else None

    def rewritten(self, tools: list[Node]) -> tuple[Changes, list[Node]]:
        """The patch, and the tools as the source then gives them: a docstring wraps its lines."""
        patch, documents = (
            ToolPatch(self._finder, self._repository),
            _documents(self._sources.values()),
        )
        sent, before = [], dict(documents)
        for origin, old, new in zip(self._origins, self.tools, tools, strict=True):
            if isinstance(origin, _InJson):
                documents[origin.path] = _in_json(documents[origin.path], origin.at, old, new)
            elif origin is None and json.dumps(old) != json.dumps(new):
                raise EditRefused(f"the source of {old['name']} was not found")
            sent.append(patch.add(origin, old, new) if isinstance(origin, ToolDefinition) else new)
        texts = patch.texts(lambda path: self._source(path).text)
        for path, document in documents.items():
            texts[path] = rewrite_json(self._sources[path].text, before[path], document)
        pairs = [(self._source(p), self._source(p).with_text(text)) for p, text in texts.items()]
        return [(old, new) for old, new in pairs if old != new], sent

    def uses_at_risk(self, tool: str, edit: Edit) -> Iterator[Use]:
        """A tool may have a branch for a value that none of the rows asks for.

        Its code is looked for in the tools' files, and in any other that names it.
        """
        repository = self._repository
        own = (repository.files.get(path.resolve()) for path in self.files)
        for file in dict.fromkeys([*filter(None, own), *repository.files_with(tool)]):
            if not _is_test(Path(os.path.relpath(file.path, repository.root))):
                yield from argument_uses(file, edit)

    def fingerprint_after(self, changes: Changes) -> str:
        sources = self._sources | {new.path: new for _, new in changes}
        texts = {str(path): file.text for path, file in sources.items()}
        finder = ToolFinder(self._finder.project.root, texts, texts)
        return self._fingerprint(finder, _documents(sources.values()))

    def _fingerprint(self, finder: ToolFinder, documents: dict[Path, Any]) -> str:
        """Comments, layout and the bodies of functions don't count."""
        outlines = (finder.outline(tool["name"], [*map(str, self.files)]) for tool in self.tools)
        return digest([[sorted(each.values()) for each in outlines], list(documents.values())])

    def _source(self, path: Path) -> SourceFile:
        if path not in self._sources:
            raise EditRefused(f"{path} is not among the files of the tools")
        return self._sources[path]


class ListSource(ToolSource):
    """`FILE:NAME` of a list, which is loaded again to see what a patch makes of it."""

    def __init__(self, loaded: LoadedTools) -> None:
        tools, used = ToolList(loaded.document or []).tools, [*map(str, loaded.files)]
        files = _files_of(tools, loaded.path, used, only_used=True)
        super().__init__(tools, list(dict.fromkeys([loaded.path, *files])))
        self.name, self._loaded, self.fingerprint = loaded.name, loaded, digest(tools)

    def rewritten(self, tools: list[Node]) -> tuple[Changes, list[Node]]:
        changes, expected = super().rewritten(tools)
        sent = self._tools_after(changes)
        if not same_words(_words(sent), _words(expected)):
            raise EditRefused(f"the rewritten {self.name} would not hold the edited tools")
        return changes, sent

    def fingerprint_after(self, changes: Changes) -> str:
        return digest(self._tools_after(changes))

    def _tools_after(self, changes: Changes) -> list[Node]:
        try:
            loaded = self._loaded.revised({new.path: new.text for _, new in changes})
        except LoadError as error:
            raise EditRefused(f"the rewritten {self.name} does not load: {error}") from None
        return ToolList(loaded.document or []).tools


def load_tools(path: Path, name: str, python: Path | None = None) -> tuple[Any, ToolSource] | None:
    """The JSON document and the source of a Python list of tools, or None for another value."""
    loaded = LoadedTools.load(path, name, python)
    return None if loaded.document is None else (loaded.document, ListSource(loaded))


def _files_of(
    tools: list[Node], near: Path, used: Collection[str], *, only_used: bool = False
) -> list[Path]:
    """The files that define the tools, or anything that those refer to."""
    root = project_root(near).resolve()
    own = [file for file in used if file.lower().endswith((".py", ".json"))]
    finder, repository = ToolFinder(root, own), Repository(root / "file")
    found: dict[Path, None] = {}
    for tool in tools:
        for files in _places_to_look(tool["name"], own, finder, None if only_used else repository):
            documents = _documents(_json_files(files))
            if isinstance(origin := _origin(finder, tool, files, documents), _InJson):
                found[origin.path] = None
            elif origin:
                homes = [each.module.file for each in (origin.holder, origin.site) if each]
                found |= dict.fromkeys(s.module.path for s in finder.outline(tool["name"], homes))
            if origin:
                break
    return list(found)


def _places_to_look(
    name: str, used: list[str], finder: ToolFinder, repository: Repository | None
) -> Iterator[list[str]]:
    """What the program uses, and then the rest of the project but for its tests."""
    yield used
    if repository:
        files = [Path(file) for file in finder.files_naming(name)]
        for file in repository.files_with(name):
            if file.path.suffix.lower() == ".json":
                loaders = repository.files_with(file.path.name)
                files += [file.path] * any(each.is_python for each in loaders)
        inside = (each for each in files if each.is_relative_to(finder.project.root))
        yield [str(each) for each in inside if not _is_test(each.relative_to(finder.project.root))]


def _is_test(path: Path) -> bool:
    return path.name.startswith("test_") or not {"test", "tests"}.isdisjoint(path.parts)


def _origin(
    finder: ToolFinder, tool: Node, files: list[str], documents: dict[Path, Any]
) -> ToolDefinition | _InJson | None:
    """None if no place fits, or if two fit equally well."""
    places = [_InJson(p, at) for p, data in documents.items() for at in places_in_json(data, tool)]
    ranks = finder.ranked(tool, files)
    best = [each for each, rank in ranks.items() if rank == max(ranks.values())]
    if places and not any(each.schema for each in best):
        return places[0] if len(places) == 1 else None
    return best[0] if len({each.site for each in best}) == 1 and not places else None


def _in_json(document: Any, at: tuple[Key, ...], old: Node, new: Node) -> Any:
    if json.dumps(old) == json.dumps(new):
        return document
    if old["name"] != new["name"]:
        raise EditRefused(f"your code goes by the name {old['name']}")
    check_keys_stay(old["parameters"], new["parameters"])
    written = document
    for key in at:
        written = written[key]
    own = ToolList([written | {"name": old["name"]}])
    [tool] = own.with_tools([_patched(own.tools[0], old, new)])
    return with_value(document, at, {k: v for k, v in tool.items() if k != "name" or k in written})


def _patched(written: Any, old: Any, new: Any) -> Any:
    if json.dumps(old) == json.dumps(new):
        return written
    if not all(isinstance(each, dict) for each in (written, old, new)):
        return new
    keys = merged_keys(list(written), old, new)
    return {key: _patched(written.get(key), old.get(key), new.get(key)) for key in keys}


def _documents(sources: Iterable[SourceFile]) -> dict[Path, Any]:
    """The data of those that are JSON."""
    found: dict[Path, Any] = {}
    for file in sources:
        with suppress(ValueError, RecursionError):
            found |= (
                {file.path: json.loads(file.text)} if file.path.suffix.lower() == ".json" else {}
            )
    return found


def _json_files(files: list[str]) -> Iterator[SourceFile]:
    for path in (Path(file).resolve() for file in files if file.lower().endswith(".json")):
        with suppress(OSError, SchemalintError):
            if path.stat().st_size <= MAX_BYTES:
                yield read_source(path)


def _words(value: Any) -> str:
    """All that is in some JSON data, whatever the order of its keys, its titles and its spacing."""
    if isinstance(value, dict):
        kept = (key for key in sorted(value) if key != "title" or isinstance(value[key], dict))
        return " ".join(f"{key} {_words(value[key])}" for key in kept)
    return " ".join(map(_words, value)) if isinstance(value, list) else str(value)
