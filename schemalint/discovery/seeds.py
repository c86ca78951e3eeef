"""The lines at which the analysis starts. They are found by their text alone.

A survey asks the index which files have a word, and a scan finds the word's lines in one file.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal

from schemalint.config import Config
from schemalint.discovery import presumed
from schemalint.discovery.callgraph import COMMON_NAME
from schemalint.discovery.catalog import KnownCall, rulebook, words
from schemalint.discovery.module import Module, Spot, Where, followed_by, handed_on, is_defined
from schemalint.discovery.names import Names
from schemalint.discovery.project import HAS_SHAPE
from schemalint.discovery.sinks import SCHEMA_METHODS, Sinks

Kind = Literal[
    "shape",  # a string that may spell out a JSON shape
    "maker",  # a call that makes a JSON Schema
    "literal",  # the `properties` of a literal JSON Schema
    "definition",  # the schema of a tool or of a response format
    "inspection",  # a call of `inspect.signature`
    "function",  # the name of a known function that takes a schema by position
    "call",  # any call, if the settings say that any may take one
    "keyword",  # the name of a known call's argument
    "decorator",
    "method",  # the method of a tool class
    "signature",  # a class in a file with DSPy's fields
    "configured",  # a class that the settings name
    "marked",  # a class in a file with a comment for the linter
    "hint",  # a field's name that hints at an LLM's reply
]
# This is a kind, a word, and the signs that narrow the search for that word.
Search = tuple[Kind, str, tuple[str, ...]]
Seed = tuple[Kind, str, Spot]

_GAP = r"(?:[\s\\)]|#.*)*+"
# This is a value that can't be a schema: a constant, or a text that is no DSPy signature.
_PLAIN = r"""\s*(?:None|True|False|\d+|f?"[^"\n>]*"|f?'[^'\n>]*')[ \t]*[,)}\n]"""
_IS_GIVEN = rf"=(?!=|{_PLAIN})"
_IS_SET = rf"""{_IS_GIVEN}|["']{_GAP}(?::(?!{_PLAIN})|\]{_GAP}{_IS_GIVEN})"""  # a key too
_DECORATOR_CALL = re.compile(rb"(?<=@)[\w.]+\(")
BUILDING_WORDS = ("properties", "create_model")  # Code that builds a schema has one of these.
_ANYWHERE = ("",)  # Any part has this sign.


class Seeds:
    def __init__(self, names: Names, sinks: Sinks, config: Config) -> None:
        self._names = names
        self._project = names.project
        self._sinks = sinks
        self._config = config
        self._users = self._project.memo(self._files_using)

    def by_file(self) -> Iterator[tuple[str, Seed]]:
        """Each survey and each scan is a step of its own, so that a change repeats few of them."""
        step = self._project.step
        surveys = [step(self._fixed_words), step(self._functions), step(self._decorators)]
        surveys += (step(self._keywords, word) for word in sorted(self._sinks.arguments))
        surveys += (step(self._hints, piece) for piece in presumed.PIECES)
        searches: dict[str, list[Search]] = defaultdict(list)
        for search, files in (each for survey in surveys for each in survey):
            for file in files:
                searches[file].append(search)
        for file in sorted(searches):
            yield from ((file, seed) for seed in step(self._scan, file, tuple(searches[file])))

    def _fixed_words(self) -> list[tuple[Search, list[str]]]:
        files_with = self._project.files_with
        makers = (*SCHEMA_METHODS, "getsource", *rulebook("calls")["converters"])
        methods = dict.fromkeys(name for entry in self._sinks.present for name in entry.methods)
        searches: list[Search] = [("literal", "properties", ())]
        searches += (("maker", word, ()) for word in makers)
        searches += (("method", word, ()) for word in methods)
        searches.append(("definition", "schema", ("json_schema", "strict")))
        searches += (("definition", key, ("description",)) for key in words("tool-schema-keys"))
        building = set(files_with("properties")).intersection(files_with("description"))
        building |= set(files_with("create_model")) & {*files_with("tool"), *files_with("tools")}
        inspecting = building.intersection(files_with("signature"), files_with("inspect"))
        outputs = {file for word in words("signature-outputs") for file in files_with(word)}
        return [
            (("shape", "", ()), files_with(HAS_SHAPE)),
            *((search, files_with(search[1])) for search in searches),
            (("inspection", "signature", BUILDING_WORDS), [*inspecting]),
            (("signature", "class", ()), [*outputs]),
            (("marked", "class", ()), files_with("schemalint")),
            (("configured", "", ()), files_with("class") if self._config.schemas else []),
        ]

    def _hints(self, piece: str) -> list[tuple[Search, list[str]]]:
        hints = filter(presumed.is_hint, self._project.words_with(piece))
        return [(("hint", word, ()), self._project.files_with(word)) for word in hints]

    def _decorators(self) -> list[tuple[Search, list[str]]]:
        known = (entry for entry in self._sinks.present if entry.decorates)
        names = "|".join(re.escape(name) for entry in known for name in entry.last_names)
        marks = filter(re.compile(rf"@\w*(?:{names})").match, self._project.words_with("@"))
        return [(("decorator", mark[1:], ("@",)), self._project.files_with(mark)) for mark in marks]

    def _functions(self) -> list[tuple[Search, list[str]]]:
        """Seek the known functions that take a schema by position."""
        project, found = self._project, []
        placed = (entry for entry in self._sinks.present if entry.position is not None)
        known = [(re.compile(entry.name_pattern), entry) for entry in placed]
        for _, entry in known:  # With `gateway.*` or `*`, any call may be one.
            for name in (name for name in entry.functions if name.rpartition(".")[2] == "*"):
                owner = name.removesuffix("*").rstrip(".").rpartition(".")[2]
                files = project.files_with(owner) if owner else [*self._users(entry)]
                found.append((_search("call", "("), files))
        names = [name for _, entry in known for name in entry.name_pattern.split("|")]
        pieces = {_longest_piece(name) for name in names if "*" in name} - {""}
        for word in sorted({*names, *(w for piece in pieces for w in project.words_with(piece))}):
            fitting = [entry for pattern, entry in known if pattern.fullmatch(word)]
            if any(entry.anywhere for entry in fitting):
                found.append((_search("function", word, _ANYWHERE), project.files_with(word)))
            elif fitting:
                users = set().union(*map(self._users, fitting))
                found.append(
                    (_search("function", word), [*users.intersection(project.files_with(word))])
                )
        return found

    def _keywords(self, word: str) -> list[tuple[Search, list[str]]]:
        """A plain word counts only with its library, or near a function that takes it."""
        known = [entry for entry in self._sinks.present if word in entry.channels]
        files = set(self._project.files_with(word) if known else ())
        if not files or self._is_telling(word) or word == "tools":
            return [(("keyword", word, ()), [*files])]
        libraries = (each for entry in known for each in entry.modules)
        importers = map(
            self._project.importers, () if word in words("common-keywords") else libraries
        )
        importing = files & set().union(*importers)
        signs: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for entry in known:
            names = tuple(map(_longest_piece, entry.name_pattern.split("|")))
            own = entry.beside or (_ANYWHERE if "*" in entry.functions else names)
            for file in (files if entry.anywhere else files & self._users(entry)) - importing:
                signs[file] += own
        by_signs: dict[tuple[str, ...], list[str]] = defaultdict(list, {(): [*importing]})
        for file, each in signs.items():
            by_signs[each].append(file)
        return [
            (("keyword", word, tuple(dict.fromkeys(each))), by_signs[each]) for each in by_signs
        ]

    def _is_telling(self, word: str) -> bool:
        """Say whether an argument's name is seldom used for anything else."""
        is_users = any(entry.is_users and word in entry.channels for entry in self._sinks.present)
        return "_" in word or not word.islower() or is_users

    def _files_using(self, known: KnownCall) -> set[str]:
        """A file may use a library's objects if it imports the library, or a module that does."""
        project = self._project
        if not self._sinks.own_libraries.isdisjoint(known.modules):
            return set(project.every_file())
        files = {file for library in known.modules for file in project.importers(library)}
        names = {name for file in files for name in self._names.layout.parts(file)[-2:]}
        few = (name for name in names if project.is_rare(name, COMMON_NAME))
        return files | {file for name in few for file in project.files_with(name)}

    def _scan(self, file: str, searches: tuple[Search, ...]) -> list[Seed]:
        module = self._project.module(file)
        found = (
            (search[0], word, spot)
            for search in searches
            for word, spots in self._spots(module, *search)
            for spot in spots
        )
        return list(dict.fromkeys(found))

    def _spots(
        self, module: Module, kind: Kind, word: str, signs: tuple[str, ...]
    ) -> Iterable[tuple[str, list[Spot]]]:
        """Return each spelling of what a search seeks, with its lines."""
        spellings = [word]
        where: Where | None = None
        match kind:
            case "shape":
                return [("", module.shape_spots())]
            case "call":
                return [("", module.every_spot(word))]
            case "signature" | "marked":
                return [("", module.spots(word))]
            case "configured":
                spellings = [n for n in module.class_names() if self._is_configured(module, n)]
                where = is_defined
            case "function":
                imports = (site.node for site in module.sites(word, where=followed_by(r"as\b")))
                spellings += filter(None, (getattr(node, "asname", None) for node in imports))
                where = handed_on() if signs else _is_called_or_dotted
            case "keyword":
                where = self._may_be_an_argument(module, word, signs)
            case "maker" | "inspection":
                where = followed_by(r"\(", signs)
            case "literal" | "definition":
                where = followed_by(_IS_SET, signs)
            case "decorator":
                where = followed_by("", signs)
            case "method":
                where = is_defined
            case "hint":
                where = presumed.may_name_a_field
        return [(each, module.spots(each, where)) for each in spellings]

    def _may_be_an_argument(self, module: Module, word: str, signs: tuple[str, ...]) -> Where:
        is_telling = self._is_telling(word)
        is_key = is_telling or word in words("option-keys")
        is_set = followed_by(_IS_SET if is_key else _IS_GIVEN, signs)
        libraries = (name.rstrip(".") for name in words("other-libraries") if is_telling)
        is_web = any(self._project.imports(module.file, library) for library in libraries)

        def test(module: Module, at: int, end: int) -> object:
            if is_set(module, at, end):
                return not (is_web and _is_in_a_decorator(module, at))
            return (is_telling and _is_set_in_class(module, at, end)) or (
                is_key and _is_defaulted(module, at)
            )

        return test

    def _is_configured(self, module: Module, name: str) -> bool:
        spellings = [name, f"{self._names.layout.dotted_name(module.file)}.{name}"]
        if module.path.is_relative_to(self._config.root):
            spellings.append(f"{module.path.relative_to(self._config.root).as_posix()}:{name}")
        patterns = [pattern.removeprefix("./") for pattern in self._config.schemas]
        return any(fnmatchcase(each, pattern) for each in spellings for pattern in patterns)


def _search(kind: Kind, word: str, signs: tuple[str, ...] = ()) -> Search:
    return kind, word, signs


def _longest_piece(pattern: str) -> str:
    return max(pattern.split(r"\w*"), key=len)


def _is_called_or_dotted(module: Module, at: int, end: int) -> object:
    is_called = followed_by(r"[(\[]")(module, at, end)
    return handed_on((), not is_called)(module, at, end)


def _is_in_a_decorator(module: Module, at: int) -> bool:
    """A web framework's routes have a `response_model` too."""
    opened = _DECORATOR_CALL.match(module.text, module.text.rfind(b"@", 0, at) + 1)
    return bool(opened and opened.end() + len(module.rest_of_call(opened.end()) or b"") > at)


def _is_defaulted(module: Module, at: int) -> bool:
    return module.text[max(at - 60, 0) : at].rstrip(b"\"'( \n").endswith(b".setdefault")


def _is_set_in_class(module: Module, at: int, end: int) -> object:
    is_set = followed_by(r":[^\n=]*=|:[^\n]*[(\[\\]\s")(module, at, end)
    return is_set and module.may_be_in_class(at)
