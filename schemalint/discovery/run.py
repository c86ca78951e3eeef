"""Discovery from paths to results. The analysis is imported late, since the cache may spare it."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from schemalint.config import Config
from schemalint.discovery.cache import Cache
from schemalint.discovery.catalog import known_calls
from schemalint.discovery.files import Tree, absolute, is_python, project_root
from schemalint.discovery.project import Project
from schemalint.errors import SchemalintError
from schemalint.schema.model import Discovery, Place, Problem, Schema, Unresolved

_WORTH_FREEZING = 500_000  # After so many new objects, the collector is kept away from them.


def discover(
    paths: Sequence[Path],
    config: Config,
    sources: Mapping[Path, str] | None = None,
    *,
    fork: bool = False,
    cache: Cache | None = None,
    tree: Tree | None = None,
) -> Discovery:
    """Return the schemas defined under `paths`. The rest of their project is read for calls.

    `sources` stand in for the text of files. Only a program that owns its process may allow `fork`.
    A `tree` that is used again keeps its list of files.
    """
    if config.calls:  # A fault in them is reported whatever the files are.
        known_calls(config.calls)
    tree, cache, texts = tree or Tree(config), cache or Cache(), _by_file(sources)
    found: dict[Place, Schema] = {}
    own: list[Schema] = []
    problems: list[Problem] = []
    unresolved: list[Unresolved] = []
    checked: list[str] = []
    for root, files in tree.projects(paths, texts).items():
        code = [file for file in files if not file.lower().endswith(".json")]
        python = [file for file in code if is_python(file)]
        folders = (absolute(path) for path in paths if path.is_dir())
        here = {*files, *(file for folder in folders for file in tree.templates(folder))}
        schemas: dict[Place, Schema] = {}
        for document in sorted(set(files) - set(code)):
            from schemalint.discovery.finder import read_document

            schemas |= read_document(Path(document), problems, texts.get(document))
        if code:
            unsaved = (f for f in texts if is_python(f) and project_root(Path(f)) == root)
            every = [*tree.python_files(root), *python, *unsaved]
            project = Project(root, every, texts, cache, fork, tree.templates(root))
            with _without_collecting() if fork else nullcontext():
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


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Millions of syntax nodes stay in use to the end, so collecting would free little."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _WORTH_FREEZING:
            gc.freeze()
        if was_enabled:
            gc.enable()


def _analysed(project: Project, config: Config) -> Discovery:
    """Return all that a project holds, whichever of its files are checked."""

    def analyse() -> Discovery:
        from schemalint.discovery.finder import Finder

        finder = Finder(project, config)
        schemas = finder.find()
        return Discovery((), tuple(project.problems()), schemas, (), tuple(finder.unresolved))

    return project.analysed(repr((config.root, config.schemas, config.calls)), analyse)


def discover_class(
    path: Path, class_name: str, source: str | Mapping[Path, str] | None = None
) -> Discovery:
    """Return a class and those nested in it, taken as sent.

    `source` stands in for the text of the file, or of several files.
    """
    from schemalint.discovery.finder import Finder

    root, file = project_root(path), str(absolute(path))
    texts = _by_file({path: source} if isinstance(source, str) else source)
    if file not in texts and not path.is_file():
        raise SchemalintError(f"{path}: no such file")
    config = Config(root=root)
    tree = Tree(config)
    project = Project(root, [*tree.python_files(root), file], texts, templates=tree.templates(root))
    module = project.module(file)
    schemas = Finder(project, config).declared(module, class_name)
    problems = tuple(filter(None, [module.problem()]))
    return Discovery(tuple(schemas.values()), problems, schemas, (module.path,))


def discover_json(path: Path, text: str) -> Discovery:
    """Return the schemas of a JSON text, as if it were the file at `path`."""
    from schemalint.discovery.finder import schemas_in_json
    from schemalint.discovery.json_schemas import read_json

    schemas = schemas_in_json(read_json(path, text))
    return Discovery(tuple(sorted(schemas.values(), key=lambda s: s.place)), (), schemas, (path,))


def _by_file(sources: Mapping[Path, str] | None) -> dict[str, str]:
    return {str(absolute(path)): text for path, text in (sources or {}).items()}
