"""Discovery from paths to results."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from schemalint.config import Config
from schemalint.discovery.cache import Cache
from schemalint.discovery.catalog import known_calls
from schemalint.discovery.files import MAX_FILE_BYTES, Tree, absolute, project_root
from schemalint.discovery.json_nodes import read_json
from schemalint.discovery.json_schemas import JsonSchemaReader, schemas_in_document
from schemalint.discovery.linking import link_nested
from schemalint.discovery.module import Module
from schemalint.discovery.project import Project
from schemalint.errors import SchemalintError
from schemalint.schema.model import Call, Discovery, JsonNode, Place, Problem, Schema, Unresolved


def discover(
    paths: Sequence[Path],
    config: Config,
    sources: Mapping[Path, str] | None = None,
    *,
    fork: bool = False,
    cache: Cache | None = None,
) -> Discovery:
    """The schemas defined under `paths`. The rest of their project is read for calls.

    `sources` stand in for the text of files. Only a program that owns its process may allow `fork`.
    """
    known_calls(config.calls)  # a fault in them is reported whatever the files are
    tree, cache = Tree(config), cache or Cache()
    found: dict[Place, Schema] = {}
    own: list[Schema] = []
    problems: list[Problem] = []
    unresolved: list[Unresolved] = []
    checked: list[str] = []
    for root, files in tree.projects(paths).items():
        python = [file for file in files if not file.lower().endswith(".json")]
        here = set(files)
        schemas: dict[Place, Schema] = {}
        for document in sorted(set(files) - set(python)):
            schemas |= _read_document(Path(document), problems)
        if python:
            every = [*tree.python_files(root), *python]
            project = Project(root, every, _by_file(sources), cache.of(root), fork)
            whole = _analysed(project, config)
            schemas |= whole.by_place
            problems += (each for each in whole.problems if str(each.place.path) in here)
            unresolved += (each for each in whole.unresolved if str(each.place.path) in here)
        mine = {place: schema for place, schema in schemas.items() if str(place.path) in here}
        own += mine.values()
        found = schemas | found | mine
        checked += files
    problems += tree.problems(paths)
    return Discovery(
        tuple(sorted(own, key=lambda schema: schema.place)),
        tuple(sorted(problems, key=lambda problem: problem.place)),
        found,
        tuple(map(Path, sorted(checked))),
        tuple(sorted(set(unresolved), key=lambda each: (each.place, each.call.via))),
    )


def _analysed(project: Project, config: Config) -> Discovery:
    """Return all that a project holds, whichever of its files are checked."""

    def analyse() -> Discovery:
        from schemalint.discovery.finder import Finder

        finder = Finder(project, config)
        schemas = finder.find()
        return Discovery((), tuple(project.problems()), schemas, (), tuple(finder.unresolved))

    return project.remembered(repr((config.root, config.schemas, config.calls)), analyse)


def discover_class(
    path: Path, class_name: str, source: str | Mapping[Path, str] | None = None
) -> Discovery:
    """A class and those nested in it, taken as sent.

    `source` stands in for the text of the file, or of several files.
    """
    from schemalint.discovery.finder import Finder

    project, module = open_module(path, {path: source} if isinstance(source, str) else source)
    schemas = Finder(project, Config(root=project.root)).declared(module, class_name)
    problems = tuple(filter(None, [module.problem]))
    return Discovery(tuple(schemas.values()), problems, schemas, (module.path,))


def open_module(
    path: Path, sources: Mapping[Path, str] | None = None, cache: Cache | None = None
) -> tuple[Project, Module]:
    root, file = project_root(path), str(absolute(path))
    texts = _by_file(sources)
    if file not in texts and not path.is_file():
        raise SchemalintError(f"{path}: no such file")
    files = [*Tree(Config(root=root)).python_files(root), file]
    project = Project(root, files, texts, cache.of(root) if cache else None)
    return project, project.module(file)


def _by_file(sources: Mapping[Path, str] | None) -> dict[str, str]:
    return {str(absolute(path)): text for path, text in (sources or {}).items()}


def _read_document(path: Path, problems: list[Problem]) -> dict[Place, Schema]:
    """The user names a .json file to say that it is sent."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 1_000_000} MB")
        raw = path.read_bytes()
        document = read_json(path, raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n"))
    except json.JSONDecodeError as error:
        problems.append(Problem(Place(path, error.lineno, error.colno), f"not JSON: {error.msg}"))
        return {}
    except (OSError, ValueError, RecursionError) as error:
        problems.append(Problem(Place(path, 1), f"can't be read: {error}"))
        return {}
    return _schemas_in(document)


def discover_json(path: Path, text: str) -> Discovery:
    """The schemas of a JSON text, as if it were the file at `path`."""
    schemas = _schemas_in(read_json(path, text))
    return Discovery(tuple(sorted(schemas.values(), key=lambda s: s.place)), (), schemas, (path,))


def _schemas_in(document: JsonNode) -> dict[Place, Schema]:
    path = document.place.path
    schemas: dict[Place, Schema] = {}
    calls: dict[Place, list[Call]] = {}
    for node, call in schemas_in_document(document, Call(document.place, "file", repair="none")):
        schemas |= {s.place: s for s in JsonSchemaReader(node).read(call.name or path.stem)}
        calls[node.place] = [call]
    return link_nested(calls, schemas.get)
