"""What descriptions and prompts say about a field: the values that they offer, and its limits."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from schemalint.schema.vocabulary import fold, head, mentions, stems, words

LONGEST_PASSAGE = 2000  # characters
_OPENING = 150  # characters
_remembered = lru_cache(maxsize=256)  # Many fields are read against one prompt.

_MARK = r"""[`*"']{0,3}"""
_BULLET = r"(?:[-*•]|\d{1,2}[.)]|#{1,4})"


@_remembered
def sentences(text: str) -> list[str]:
    """A line that is broken in mid-sentence is joined to the next."""
    joined = re.sub(r"""\n(?:(?<=[a-z,]\n) *+(?=[a-z]+[ ,.])|(?<=,\n) *+(?!\S+:))""", " ", text)
    parts = re.split(r"""\n|(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\d\.) +(?=[A-Z*"'`])""", joined)
    return [part.strip()[:LONGEST_PASSAGE] for part in parts if part.strip()]


def spellings(name: str) -> str:
    """The pattern of a name in code or in words."""
    return "[ _-]?".join(map(re.escape, words(name))) or re.escape(name)


_ENTRY = re.compile(
    rf"(?m)^(?P<indent>[ \t]*+)(?:{_BULLET}[ \t]*+)?{_MARK}(?P<head>\w[\w ]{{0,40}}?){_MARK}[ \t]*+"
    r"(?::|(?=\()|[-\u2013\u2014] )(?=(?P<rest>.*(?:\n(?P=indent)[ \t].*){0,30}))"
    r"""|[{,] ?["'](?P<key>\w+)["']:(?=(?P<value>.{0,300}))"""
)


@_remembered
def entries(text: str) -> dict[str, list[str]]:
    """What follows each name that heads a line or is a JSON key, by the folded name."""
    found: dict[str, list[str]] = {}
    for match in _ENTRY.finditer(text):
        said = (match["rest"] or match["value"] or "")[:LONGEST_PASSAGE]
        own = re.split(r""",\s*["']\w+["']:""", said, maxsplit=1)[0].strip("* ")
        found.setdefault(fold(match["head"] or match["key"]), []).append(own)
    return found


def sentences_on(name: str, text: str) -> list[str]:
    spelt = f" {' '.join(stems(name))} "
    return [sentence for sentence, said in _in_stems(text) if spelt in said]


@_remembered
def _in_stems(text: str) -> list[tuple[str, str]]:
    """Each sentence, with its words less those of placeholders."""
    bare = ((each, re.sub(r"\{[\w. ]*\}|</?\w+>", "", each)) for each in sentences(text))
    return [(sentence, f" {' '.join(stems(said))} ") for sentence, said in bare]


_QUOTED = r"""(?<!\w)(?:'[^'\n]{1,40}'|"[^"\n]{1,40}"|`[^`\n]{1,40}`|\*\*[^*\n]{1,40}\*\*)"""
_BARE = (
    r"\b(?:N/A|(?:not enough|insufficient|cannot(?: be)?|not) [a-z]+"
    r"|[A-Z][\w-]*+(?: [A-Z][\w-]*+){1,3}|[^\W\d][\w-]*+)"
)
_GLOSS = r"(?: ?\([^()]{1,120}\)| (?:if|when|for) [^,;.\n]{1,80}?(?=,| or ['\"`]))?"
_BETWEEN = r"(?:,? (?:or|OR|and) |, | ?[|/] ?)"
_ITEM = re.compile(rf"({_QUOTED}|{_BARE}){_GLOSS}({_BETWEEN})?")
_OPENS_A_LIST = re.compile(
    r"(?i)(?:^|[:(\[{<=\x22-]|\b(?:of|as|either|be|from|between|into|are))\s*$"
)
_RUNS_ON = re.compile(r" (?!if\b|when\b|for\b|based\b|depending\b|only\b|according\b)[a-z]")
_HEADED_LINE = re.compile(
    rf"(?P<indent>[ \t]*+)(?P<bullet>{_BULLET}[ \t]++)?(?P<mark>{_MARK})"
    rf"(?P<item>[^\W\d][\w/ -]{{0,40}}?){_MARK}"
    r"(?P<end> ?:| [-\u2013\u2014=→] | \(| if | when |,?\s*$)"
)
_SLOT = re.compile(r"(?m)^[^\n:]{1,40}:\s*+\{[\w. ]*\}.*")  # The input is put in here.
_ASIDES = re.compile(
    r"(?i)notes?|examples?|important|critical|etc|e|remember|input|output(?: format)?|format"
    r"|instructions|rules|guidelines|criteria"
)
_LEVELS = {"low", "medium", "moderate", "high", "minor", "major", "normal", "urgent", "info"}
_IS_OPEN = re.compile(
    r"\be\.? ?g\b|\betc\b|\bsuch as\b|\blike\b|\bexamples?\b|\bfor instance\b|\binclud|\.\.\.|…"
    r"|\bor (?:an? |any )?(?:other \w|another|custom|similar)|\band so on\b|\bsample"
    r"|\b(?:typical|usual)(?:ly| values| choices| options)\b"
    r"|\bfree[- ]?(?:form|text)\b|\bcomma[- ]separated\b|\bex[.:]|\bcommon(?:ly)?\b",
    re.IGNORECASE,
)


class Series(NamedTuple):
    """Names or values that stand side by side, in a sentence or one on each line."""

    lead: str  # These words come before it.
    items: tuple[str, ...]
    between: str = ""  # These are all that joins the items of a sentence.
    is_marked: bool = False  # The items are in quotes, or in bold.
    rest: str = ""  # These words end its sentence.


@_remembered
def listings(text: str) -> list[Series]:
    inline = (each for sentence in sentences(text) for each in _in_a_sentence(sentence))
    return [each for each in (*inline, *_on_lines(text)) if len(each.items) > 1]


def _in_a_sentence(sentence: str) -> Iterator[Series]:
    at = 0 if re.search(_BETWEEN, sentence) else len(sentence)
    while first := _ITEM.search(sentence, at):
        run = [first]
        while run[-1][2] and (following := _ITEM.match(sentence, run[-1].end())):
            if len(run) > 1 and run[-1][2] == ", " and run[-2][2] != ", ":
                break  # After "or", a bar or a slash, a comma ends the list.
            if len(run) > 1 and run[-1][2].endswith(" and ") and " or " in run[-2][2]:
                break
            run.append(following)
        at = run[-1].end() if run[1:] else first.end(1)
        if not run[1:] and first[1][0] in "'\"`" and re.search(r"[|/]| or ", first[1]):
            at = first.start() + 1  # The list stands inside the quotes.
        if run[1:]:
            yield _listing(sentence, run)


def _listing(sentence: str, run: list[re.Match[str]]) -> Series:
    """A bare word at either end may belong to the sentence around the list."""
    marked = [match for match in run if match[1][0] in "'\"`*"]
    if len(marked) > 1:
        run = marked
    elif _RUNS_ON.match(sentence, run[-1].end(1)) and not (
        " or " in run[-2][2] or "_" in run[-1][1]
    ):
        run = run[:-1]
    items = [match[1].strip("'\"`*.,") for match in run]
    return Series(
        sentence[: run[0].start()],
        _without_asides(items),
        "".join(match[2] or "" for match in run[:-1]),
        len(marked) > 1,
        sentence[run[-1].end(1) :],
    )


def is_set_off(listing: Series) -> bool:
    """Whether its first item is surely one, and not the end of the words before it."""
    return listing.is_marked or not listing.between or bool(_OPENS_A_LIST.search(listing.lead))


def _on_lines(text: str) -> Iterator[Series]:
    """Lines belong together if they are written alike, and only deeper ones lie between them."""
    opened: list[tuple[tuple[int, bool], object, str, list[str]]] = []
    lead = ""
    text = _SLOT.sub(".", text)
    for line in (*filter(str.strip, text.split("\n")), ""):
        found = _HEADED_LINE.match(line)
        is_item = bool(re.match(rf"\s*{_BULLET}\s", line))
        depth = len(line) - len(line.lstrip()), is_item and not line.lstrip().startswith("#")
        style = found and (re.sub(r"\d", "", found["bullet"] or ""), found["mark"], found["end"])
        if found and not (is_item or found["mark"] or re.search(r"^[A-Z ]+$|_", found["item"])):
            style = None  # It is a sentence with a colon.
        while opened and (not line or opened[-1][0] > depth or opened[-1][:2] == (depth, None)):
            yield from _closed(*opened.pop()[2:])
        if opened and opened[-1][0] == depth and opened[-1][1] != style:
            yield from _closed(*opened.pop()[2:])
        if found and style:
            if not (opened and opened[-1][0] == depth):
                opened.append((depth, style, lead, []))
            opened[-1][3].append(found["item"])
        lead = line.strip()


def _closed(lead: str, items: list[str]) -> Iterator[Series]:
    short = [item for item in items if len(item.split()) <= 3]
    if 2 * len(short) > len(items):
        yield Series(lead, _without_asides(short))


def _without_asides(items: list[str]) -> tuple[str, ...]:
    """The word "critical" heads a remark, unless it is written like other levels beside it."""
    cases = {item.isupper() for item in items if item.lower() in _LEVELS}
    levels = {item for item in items if item.lower() == "critical" and item.isupper() in cases}
    return tuple(item for item in items if item in levels or not _ASIDES.fullmatch(item))


_OFFER = re.compile(
    r"\b(?:use|return|answer|respond|reply|output|choose|select|pick|say|write|put|set|mark"
    r"|classify|label|assign|default)(?: [\w`]+){0,3}? "
    rf"(?P<asked>{_QUOTED}|(?-i:[A-Z][A-Z_]{{3,}}\b)|(?<=as )un\w+|(?<=to )unknown)"
    rf"|(?P<defined>{_QUOTED}) ?(?:if\b|when\b|for\b|means\b|otherwise\b|[=:]|- )",
    re.IGNORECASE,
)
_NEGATED = re.compile(
    r"(?i)\b(?:do not|don't|never|avoid|without|no need|must not|should not|not to|rather than"
    r"|instead of)\b[^,;.]*$"
)


def offers(sentence: str) -> list[str]:
    """The values that it tells the model to write, as in `use "other" if none fits`."""
    found = _OFFER.finditer(sentence)
    asked = (match for match in found if not _NEGATED.search(sentence, 0, match.start()))
    return [(match["asked"] or match["defined"]).strip("'\"`*.,") for match in asked]


_ANNOUNCES = re.compile(
    r"\b(?:(?:one|any|each) of|either|choose|pick|options|choices|values|must be|following"
    r"|allowed|valid|possible|permitted|available|supported)\b[\w ]{0,30}[:(\[{]?\s*[\[{]?$"
    r"|\b(?:classify|categori[sz]e|label|rate)\b.{0,80}\b(?:as|into):?\s*$",
    re.IGNORECASE,
)
_COMPUTED_LIST = re.compile(
    r"(?i)\b(?:one of|any of|(?:choose|select|pick)[\w ]{0,30} from|options|choices"
    r"|(?:allowed|valid|possible"
    r"""|permitted|available) \w+)(?: the following| these| are)?(?: \w+)?:?(?:\\n|\s)*"""
    r"""[\[(]?(?:\{[^{}]*[A-Za-z]|["'] \+ )"""
)
_ENDS_A_LIST = re.compile(r"""(?: ?\([^()]*\))?["')\]>]*(?:[.,;]|\s*$| \()""")
_PLACEHOLDER = re.compile(r"[<{]|YY|MM\b|DD\b|HH\b|^(?:null|None|empty)$")


def is_announced(listing: Series) -> bool:
    """Whether the words around it make it the whole of a choice."""
    is_open = _IS_OPEN.search(listing.lead) or _IS_OPEN.search(listing.rest[:30])
    return not is_open and bool(_ANNOUNCES.search(listing.lead.strip("*# ")))


def choices(passage: str, *, is_label: bool) -> list[str]:
    """The closed list of values that it spells out, if any.

    Unless the field's name is that of a label, a list counts only after "one of" or the like, or
    where it is plainly a choice: "Contact: phone or email" lists topics.
    """
    if len(passage) > LONGEST_PASSAGE or _IS_OPEN.search(passage):
        return []
    for listing in listings(passage):
        if not (is_label or listing.items[0] in passage[:_OPENING]):
            continue  # It is about some part of a long value.
        is_whole = _ENDS_A_LIST.match(listing.rest) is not None
        if is_announced(listing) and is_set_off(listing):
            fits = is_whole or listing.is_marked
        else:
            fits = is_whole and _is_a_choice(listing, is_label)
        values = [item for item in listing.items if not _PLACEHOLDER.search(item)]
        if fits and len(values) > 1 and len(listing.items) - len(values) < 2:
            return values
    return []


def _is_a_choice(listing: Series, is_label: bool) -> bool:
    between, is_long = listing.between.lower(), len(listing.items) > 2
    if "|" in between or (listing.is_marked and " or " in between):
        return True
    if between == "/":  # A pair such as "GPA/Percentage" names two kinds of value.
        return is_label and all(map(str.islower, listing.items))
    is_apart = listing.is_marked or bool(re.search(r"""(?:^|[:(<"-] ?)$""", listing.lead))
    if not is_label:
        return is_apart and is_long and set(between) == {"/"} and "".join(listing.items).islower()
    return is_apart and " and " not in between and (is_long or " or " in between or not between)


def names(text: str, name: str) -> bool:
    return re.search(rf"(?i)(?<!\w){spellings(name)}(?!\w)", text) is not None


def explains(text: str, label: str) -> bool:
    """Whether it says what a label means, and does not only name it."""
    gloss = r"[:=(\u2013\u2014]|- |(?:if|when|for|means|is|only)\b"
    return re.search(rf"(?i)(?<![\w-]){spellings(label)}{_MARK} ?(?:{gloss})", text) is not None


def has_computed_choices(source: str) -> bool:
    """Whether an f-string or a template announces a list of choices that it fills in."""
    return bool(_COMPUTED_LIST.search(source)) and not _IS_OPEN.search(source)


_NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_N = rf"-?\d+(?:,\d{{3}})*(?:\.\d+)?|(?:{'|'.join(_NUMBERS)})\b"
_LIMIT = re.compile(
    rf"(?<![\w.:/+-])(?:(?:between |from )?(?P<low>{_N})(?: \([^()]{{1,40}}\))?"
    rf"(?: ?[-\u2013~] ?| to | through |(?P<and> and ))(?P<high>{_N})"
    r"|(?P<cue>at most|no more than|not more than|(?:not |never |cannot |can't )exceed|exactly"
    r"|max(?:imum)?\.?(?: of| is|:)?|limit(?:ed)? to|<=|≤|up to)"
    rf" ?(?P<most>{_N}))(?![\d.]*[-:/]\d)(?!\w)(?P<after>%?(?: [A-Za-z'-]+){{0,4}})",
    re.IGNORECASE,
)
_HAS_A_NUMBER = re.compile(rf"\d|(?i:{'|'.join(_NUMBERS)})")
_HEDGED = re.compile(
    r"(?i)\b(?:e\.g\.?|example|typical|usual|recommend|ideal|prefer|about|around|approx|roughly|aim"
    r"|at least|suggest|often|default|try)[^.;]{0,30}$"
)
_INSISTS = re.compile(r"(?i)\b(?:must|only|strictly|always)\b")
_UNITS = ("word", "sentence", "paragraph", "line", "token", "character", "char")


class Limit(NamedTuple):
    low: float | None
    high: float
    phrase: str
    is_firm: bool  # It is worded as a rule, and not as a wish.
    counted: tuple[str, ...]  # These are the stems of the words after the number.

    @property
    def unit(self) -> str | None:
        """What it counts, if that is a measure of text."""
        return next((word for word in self.counted[:3] if word in _UNITS), None)


def limits(passage: str) -> Iterator[Limit]:
    for match in _LIMIT.finditer(passage) if _HAS_A_NUMBER.search(passage) else ():
        before, cue = (
            passage[max(match.start() - 60, 0) : match.start()],
            (match["cue"] or "").lower(),
        )
        if _HEDGED.search(before) or (match["and"] and not match[0].lower().startswith("between")):
            continue
        if match["after"].startswith(" of "):
            continue  # as in "exactly one of these"
        high = _number(match["high"] or match["most"])
        low = _number(match["low"]) if match["low"] else high if cue == "exactly" else None
        is_firm = cue not in ("", "up to") or bool(_INSISTS.search(before[-40:]))
        phrase = passage[match.start() : match.start("after")]
        if low is None or low <= high:
            yield Limit(low, high, phrase, is_firm, stems(match["after"]))


def _number(text: str) -> float:
    word = text.lower()
    return _NUMBERS.index(word) + 1 if word in _NUMBERS else float(word.replace(",", ""))


def counts(limit: Limit, name: str) -> bool:
    """Whether a limit in a sentence is on the entries of a list with this name."""
    return head(name) in limit.counted[:3] and not (limit.unit or "per" in limit.counted)


def offers_a_default(description: str) -> str | None:
    """The words which say that something else is used if the value is left out."""
    pattern = r"\bdefaults?(?: (?:value )?is| to| ?[:=]) ?[^\s)]*[^\s).,]"
    pattern += r"|\b(?:if|when) (?:omitted|left out|unspecified|not (?:specified|provided|given))"
    own = description.strip().partition("\n")[0]  # Later lines may be about its parts.
    found = re.search(pattern, own, re.IGNORECASE)
    is_other = re.search(r"(?i)\bask\b|\brequired|\bmax[^.]*default", own)
    return found[0] if found and not is_other else None


def stated_default(description: str) -> str | None:
    value = r"""(-?\d+(?:\.\d+)?|true|false)(?=["'`]?(?:\)|\.?\s*$|[.,;] ))"""
    found = re.findall(rf"""(?i)\bdefaults?(?: is| to| ?[:=])? ["'`]?{value}""", description)
    return found[0] if len(found) == 1 else None


_THINKS = r"(?:think|reason|reflect|deliberate|analy[sz]e|weigh|assess|examine|evaluate|consider)"
_WRITES = r"(?:explain|describe|list|write|state|summari[sz]e|identify|quote|discuss|outline|note)"
_DECIDES = (
    r"(?:decid|answer|respond|conclud|determin|classif|scor|rat(?:e\b|ing)|grad(?:e|ing)|judg|choos"
    r"|select|assign|(?:giv|provid|reach|mak|output|return)\w* (?:\w+ ){0,3}?"
    r"(?:answer|verdict|decision|score|rating|label|judge?ment|conclusion|grade))"
)
_STEPS_FIRST = re.compile(
    rf"\b(?:{_THINKS}|work)\w*\b[^.]{{0,40}}?\bstep[- ]by[- ]step"
    r"|\bstep[- ]by[- ]step,? (?:reason|think|analys|explan|thought)\w*|\bchain[- ]of[- ]thought"
    r"|\bshow your (?:work|reasoning)|\bthink (?:out )?a?loud|<(?:think\w*|reasoning|scratchpad)>"
    r"|\bafter (?:\w+ing )?(?:your|this|the) (?:reasoning|analysis)"
    rf"|\b(?:first|begin by|start by),? (?:I will |you (?:should|must|will) )?(?:\w+ly )?"
    rf"(?:{_THINKS}|{_WRITES})\w*\b.{{0,300}}?\b(?:then|finally|after that|afterwards),? "
    rf"(?:I will |you (?:should|must|will) )?{_DECIDES}\w*"
    rf"|\b(?:{_THINKS}|{_WRITES})\b[^.]{{0,80}}?"
    rf"\b(?:before (?:you )?|first,? (?:and )?then ){_DECIDES}\w*"
    rf"|\b(?:think|reason|reflect|weigh|{_THINKS} (?:each|every))\b[^.]{{0,80}}?"
    rf"\bthen {_DECIDES}\w*"
    rf"|\bbefore (?:you )?{_DECIDES}[^.,]{{0,30}}, (?:\w+ly |first )?(?:{_THINKS}|{_WRITES})\b",
    re.IGNORECASE,
)
_GROUNDS = re.compile(
    r"\b(?:explain|justify) (?:your \w+|why|the reasoning|how you|each (?:score|decision|rating))\b"
    r"|\b(?:provide|give|include|write|add|state|(?P<joined>with|and)) (?:an? |your |the )?"
    r"(?:(?:brief|short|detailed|clear|concise|one-sentence),? ){0,2}"
    r"(?:reasoning|rationale|justification"
    r"|explanation(?! of)|reasons? (?:for|behind) (?:your|the|each))\b",
    re.IGNORECASE,
)
_ASKS = re.compile(
    rf"(?i)\b(?:return|provide|give|output|reply|include|write|state|say|{_DECIDES})[^.]*$"
)
_ROOM_TO_THINK = re.compile(
    r"(?im)<(?:think\w*|reason\w*|analysis|scratchpad)>"
    r"|^[^\w\n]{0,20}(?:thought|reasoning|analysis): *[<\n]"
)
_JSON_LAST = re.compile(
    r"(?i)\b(?:then|finally|after\w*|end|ends|last|followed by)\b[^.]{0,60}\b(?:json|format)\b"
)
_IN_SILENCE = re.compile(
    r"(?i)\b(?:silently|internally|privately|mentally|in your head|to yourself)\b"
    r"|\b(?:do not|don't|never) (?:\w+ ){1,2}(?:your|the|any) (?:reasoning|thinking|thought|steps)"
)


def asks_for_steps(prompt: str) -> str | None:
    """The words with which it asks the model to write out its thinking ahead of the answer."""
    return _first_request(_STEPS_FIRST, prompt)


def leaves_room_to_think(prompt: str) -> bool:
    """Whether a prompt that asks for JSON lets the model write other text ahead of it."""
    is_alone = re.search(r"(?i)only\b.{0,40}json|json.{0,20}\bonly", prompt)
    return bool(_ROOM_TO_THINK.search(prompt) or (_JSON_LAST.search(prompt) and not is_alone))


def asks_for_grounds(prompt: str) -> str | None:
    """The words with which it asks the model to explain its answer."""
    return _first_request(_GROUNDS, prompt)


@_remembered
def _first_request(pattern: re.Pattern[str], prompt: str) -> str | None:
    text = " ".join(prompt.split())
    for match in pattern.finditer(text):
        before = text[max(match.start() - 60, 0) : match.start()]
        if match.groupdict().get("joined") and not _ASKS.search(text[: match.start()][-200:]):
            continue  # as in "You are skilled in analysis and reasoning"
        if not (_NEGATED.search(before) or before.lower().endswith(("no ", "not "))):
            return None if _IN_SILENCE.search(text) else match[0]
    return None


def is_a_way_out(value: str) -> bool:
    """Whether a value lets the model say that it can't tell, or that nothing fits."""
    return len(value.split()) <= 4 and mentions(value, "fallback")


def quote(phrase: str) -> str:
    short = phrase if len(phrase) <= 60 else f"{phrase[:30].strip()} ... {phrase[-25:].strip()}"
    return f'"{short}"'
