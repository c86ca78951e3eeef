"""What a field's name says about it. The words are in the rule book's `vocabulary.toml`."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_PREPOSITIONS = frozenset({"for", "of", "behind", "to", "on", "about", "if", "in", "per"})
_ASKS_FOR_REASONING = re.compile(
    r"^\W*(?:\w+\W+){0,3}?(?:reasoning|rationale|justif\w+|explain (?:why|how|your)|think\b)"
    r"|^why\b|step[- ]by[- ]step (?:reason|think|work|calcul|solution|analys)"
    r"|chain[- ]of[- ]thought|show your work",
    re.IGNORECASE,
)


@cache
def _vocabulary() -> dict[str, frozenset[str]]:
    text = files("schemalint.rulebook").joinpath("vocabulary.toml").read_text(encoding="utf-8")
    return {group: frozenset(entries) for group, entries in tomllib.loads(text).items()}


def group(name: str) -> frozenset[str]:
    return _vocabulary()[name]


def words(name: str) -> list[str]:
    """The lower-case words of a name in snake, kebab or camel case, or of a sentence."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=4096)
def stems(name: str) -> tuple[str, ...]:
    """The words of a name in the singular, without digits."""
    return tuple(_singular(word) for word in words(name) if not word.isdigit())


def _singular(word: str) -> str:
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "is", "us")):
        return word[:-1]
    return word


@lru_cache(maxsize=4096)
def head(name: str) -> str:
    """The word that says what is named: `reason` in `score_reason` and in `reason_for_score`."""
    parts = _before_preposition(stems(name))
    return parts[-1] if parts else ""


def _before_preposition(parts: tuple[str, ...]) -> tuple[str, ...]:
    return next((parts[:i] for i, part in enumerate(parts) if i and part in _PREPOSITIONS), parts)


@lru_cache(maxsize=4096)
def mentions(text: str, *groups: str) -> bool:
    """Whether any word or phrase of the groups occurs in a name or a sentence."""
    return any(_has(stems(text), group(name)) for name in groups)


def _has(parts: tuple[str, ...], entries: frozenset[str]) -> bool:
    return any(
        "_".join(parts[start : start + length]) in entries
        for start in range(len(parts))
        for length in (1, 2, 3)
    )


@lru_cache(maxsize=4096)
def ends_in(name: str, *groups: str) -> bool:
    """Whether a name's head, or a phrase that ends it, is in one of the groups."""
    parts = stems(name)
    endings = {head(name), "_".join(parts[-2:]), "_".join(parts[-3:])}
    if len(_before_preposition(parts)) < len(parts):
        endings.discard(parts[-1])
    return any(endings & group(name) for name in groups)


def is_reasoning_name(name: str) -> bool:
    """Whether a name asks for working-out, as `chainOfThought` and `score_reason` do."""
    parts = stems(name)
    if mentions(name, "causes") and {"reason", "logic"} & set(parts):
        return False
    if parts[:1] in (("why",), ("explain",), ("think",), ("justify",)):
        return True
    while parts and not ends_in("_".join(parts), "reasoning"):
        if parts[-1] not in group("reasoning_tails"):
            return "step_by_step" in "_".join(stems(name))
        parts = parts[:-1]
    return bool(parts)


def is_answer_name(name: str) -> bool:
    """Whether a name asks for a conclusion: a verdict, label, score or computed result."""
    if is_reasoning_name(name):
        return False
    return ends_in(name, "answer", "score", "computed", "category", "judgement")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """One spelling for `Final Answer`, `final_answer` and `finalAnswer`."""
    text = unicodedata.normalize("NFKC", name).casefold()
    return "".join(char for char in text if char.isalnum() or char == ".").strip(".") or text


def is_reasoning(name: str, *, text: bool, objects: bool = False, description: str = "") -> bool:
    """Whether a field asks for working-out, given that it holds free `text` or `objects`.

    Only the linter passes a description. In a run, one that an edit rewords would change
    which field is scored.
    """
    if is_reasoning_name(name):
        is_a_cause = head(name) == "reason" and _describes_a_cause(description)
        return not is_a_cause and (text or objects)
    asks = text and bool(_ASKS_FOR_REASONING.search(description))
    return asks and not ends_in(name, "answer", "reply")


def is_method_name(name: str) -> bool:
    """Whether it is a name such as `steps`, which may be working-out or plain data."""
    return ends_in(name, "method")


def is_reasoning_column(title: str) -> bool:
    return is_reasoning_name(title.rpartition(".")[2]) or fold(title) in {"solution", "steps"}


def _describes_a_cause(description: str) -> bool:
    opening = " ".join(stems(description)[:5])
    return mentions(description, "quoted") or (
        "reason for" in opening and mentions(opening, "causes")
    )
