"""What a description or a docstring says, as far as set phrases tell."""

import re

from schemalint.rules.prose import spellings
from schemalint.schema.vocabulary import mentions

LONG_DOCSTRING = 400  # characters


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


_ASKS_FOR_EVIDENCE = _any_of(
    r"\b(?:go|walk|work|think|reason|talk|step)(?:ing)?[ -]?through\b",
    r"\b(?:cit(?:e|es|ing)|quot(?:e|ing)|weigh(?:s|ing)?|lay(?:ing)? out|set(?:ting)? out)\b"
    r"[^.]{0,30}\b(?:evidence|arguments?|factors?|pros|strengths|findings|facts|trade-?offs)\b",
    r"(?:^|[.,;:] |then |and )(?:weigh|analy[sz]e|assess|evaluate|examine|argue|justify|deliberate)"
    r" (?:the|each|every|all|how|whether|what|why|your|both|it|them)\b",
    r"\b(?:evidence|arguments?|grounds|basis|reason(?:s|ing)?|analysis|observations)\b[^.]{0,30}"
    r"\b(?:for|behind|support\w*|justif\w+|le[ad]+(?:s|ing)? to|back(?:s|ing)?(?: up)?)"
    r" (?:the|your|this|that) (?:\w+ )?"
    r"(?:score|rating|verdict|decision|grade|judge?ment|conclusion|label|answer|choice)",
    r"\b(?:explain\w*|explanation of|say|state|describe) (?:why|how) (?:you|the (?:\w+ )?"
    r"(?:score|rating|verdict|decision|grade|label|answer))\b",
    r"^\W*(?:\w+\W+){0,2}?(?:analysis|assessment|critique) of\b",
    r"\bsupporting evidence\b|\bbefore (?:you )?(?:decid|answer|scor|judg|rat|conclud)(?:e|ing)?\b",
)
_NAMES_A_VERDICT = _any_of(
    r"^\W*(?:(?:the|your|an?|final|overall|numeric\w*|integer)\W+){0,3}"
    r"(?:score|rating|grade|verdict|decision|judge?ment|ruling|answer)\b"
    r"(?! (?:threshold|id|key|date|length|count|format|type|time|printed|given|stated))",
    r"^\W*(?:rate|grade|judge|decide) (?:the|how|whether|if|this|it)\b",
)
_ASKS_WHETHER = re.compile(r"\W*(?:whether|true (?:if|when)|is|are|does|did)\b([^.]*)", re.I)
_REFUSED = (
    r"not\b|no\b|false\b|fail|refus|reject|den(?:y|ied)|declin|block|invalid|unsafe|disallow|can'?t"
    r"|cannot|\w+n't\b|flagged|violat|ineligible|unable|off-topic|inappropriate"
)
_ON_REFUSAL = _any_of(
    rf"\b(?:if|when|in case)\b[^.,;]{{0,40}}?\b(?:{_REFUSED})",
    r"\b(?:for|on|upon) (?:the |an? )?(?:refusal|rejection|denial|failure|refusing|rejecting)",
)
_ELSE_NOTHING = _any_of(
    r"\b(?:null|none|empty|blank|omit\w*)\b[^.,;]{0,20}\b(?:otherwise|unless)\b",
    r"\b(?:otherwise|else)\b[^.;]{0,20}(?:\b(?:null|none|empty|blank|omit)|''|\"\")",
    r"\bonly\b[^.,;]{0,20}\b(?:if|when)\b",
    r"\b(?:null|none|empty|blank|omit\w*)\b[^.,;]{0,12}\b(?:if|when)\b[^.,;]{0,30}?"
    r"(?<!not )\b(?:allowed|approved|accept\w+|valid|safe|pass\w*|ok|true"
    r"|success\w*|good|correct)\b",
)
_BOTH_WAYS = _any_of(
    r"\b(?:or|and)\b(?: \w+)? (?:not|if|when)\b|\beither way\b|\balways\b|\beven\b",
    r"\b(?:if|when)\b.{0,200}\b(?:if|when|otherwise)\b",
    r"\A\W*(?!if|when)[^.;]{15,200}[.;] .{0,200}\b(?:if|when)\b",
)


def asks_for_evidence(description: str) -> bool:
    """Whether it asks for the grounds of a verdict."""
    return _ASKS_FOR_EVIDENCE.search(description) is not None


def names_a_verdict(description: str) -> bool:
    question = _ASKS_WHETHER.match(description)
    asks_to_judge = question is not None and mentions(question[1], "judgement")
    return asks_to_judge or _NAMES_A_VERDICT.match(description) is not None


def says_else_nothing(description: str) -> bool:
    """Whether it says in so many words that one outcome leaves the field empty."""
    return _ELSE_NOTHING.search(description) is not None


def is_for_a_refusal(description: str) -> bool:
    return bool(_ON_REFUSAL.search(description)) and not _BOTH_WAYS.search(description)


_THINK_FIRST = _any_of(
    r"<(?:think\w*|reason\w*|analysis|scratchpad)>|^[^\w\n]{0,20}(?:thought|reasoning):",
    r"\b(?:first|before)\b[^.\n]{0,60}\b(?:reason|think|explain|analy[sz]|discuss)",
    r"\b(?:reason|think|explain|analy[sz]|discuss)[^.\n]{0,60}\b(?:first|before|then)\b",
)


def asks_to_think_first(prompt: str) -> bool:
    return _THINK_FIRST.search(prompt) is not None


_ROUTINE = _any_of(
    r"\b(?:connection|connectivity|health|smoke)[- ](?:test|check)",
    r"\btest(?:s|ing)? (?:the |a |an )?(?:\w+ )?(?:connection|connectivity|API key)",
    r"\b(?:is|are) (?:written )?in (?:English|\{\w*lang)",
    r"\b(?:the (?:expected|target|requested|same|correct|right)|which|what) language\b",
)
SHORTEST_TASK = 400  # characters; a longer text that speaks of a routine check does more than that


def is_routine(text: str) -> bool:
    return len(text) < SHORTEST_TASK and _ROUTINE.search(text) is not None


def is_derived(description: str) -> bool:
    """Whether it says that a figure is worked out from others."""
    pattern = r"(?i)\b(?:sum|total|average|mean|count|number) of\b|\b(?:computed|derived) from\b"
    return re.search(pattern, description) is not None and not mentions(description, "quoted")


def refers_to(description: str, name: str) -> bool:
    """Whether it says that the value is taken from the list with this name."""
    cue = r"one of|match\w*|ind(?:ex|ices) (?:of|in|into)|ids? (?:of|from|in)|names? (?:of|from|in)"
    cue += "|refer\\w*|chosen from|selected from|from the|listed in|appear in"
    pattern = rf"(?i)\b(?:{cue})\b[^.]{{0,50}}?\b{spellings(name)}\b"
    is_given = re.search(r"(?i)\b(?:provided|given|input|above|existing)\b", description)
    return bool(description and not is_given and re.search(pattern, description))


def position_as_key(prompt: str, name: str) -> int | None:
    """Where a prompt first lists a field: as a JSON key, or at the start of a line or an item."""
    word = spellings(name)
    match = re.search(
        rf"""["']{word}["']\s*:|^[\W\d]{{0,16}}{word}[`*"']*\s*[:(-]""", prompt, re.I | re.M
    )
    return match and match.start()


def orders_in_words(prompt: str, answer: str, reasoning: str) -> bool:
    """Whether it says something like "give the score first, then explain it"."""
    later = rf"(?:{spellings(reasoning)}|explain|explanation|justif|reason)"
    between = r"\b(?:then|followed by|and after|afterwards?|before)\b"
    pattern = rf"\b{spellings(answer)}\b[^.\n]{{0,60}}[.]? ?{between}[^.\n]{{0,40}}\b{later}"
    return re.search(pattern, prompt, re.IGNORECASE) is not None


_ABOUT_THE_CODE = _any_of(
    r"\b(?:backwards?|back)[- ]compat\w*|\bhistorical(?:ly| reasons)\b|^\W*deprecated\b",
    r"\b(?:circular|cyclic) imports?\b|\bsubclass(?:es)? (?:should|must|can|override)\b",
    r"\b(?:supersedes|replaces|mirrors|ported from) the (?:old|legacy|former|previous|deprecated)\b"
    r"[^.]{0,40}\b(?:class|model|schema|parser|format|version|field|code)",
    r"\b(?:renamed|refactored) from\b|\bthis (?:class |model |schema |field )?used to\b",
    r"\b(?:added|introduced|removed|changed|deprecated) (?:in|since) (?:v(?:ersion)? ?\d|\d+\.\d)",
    r":(?:class|func|meth|attr|mod|data):`|\b(?:keep|kept|stay) in sync with\b",
    r"\b(?:used|called|consumed|parsed|imported|rendered|read) (?:only )?(?:by|in|from)"
    r" (?:the )?(?:`+[\w.]*(?:\(\)|\.py)`+|``\w*[_.][\w.]+``|\w+\(\)|[\w/]+\.py\b)",
    r"\b(?:with_structured_output|model_validate|model_dump|model_json_schema|response_format"
    r"|response_model|isinstance)\b",
    r"\b(?:downstream|existing|legacy) (?:code|callers|parsers?|consumers)\b|\bwork-?around for\b",
    r"\b(?:openai|gemini|anthropic|pydantic|strict mode)\b[^.]{0,40}"
    r"\b(?:rejects|requires|refuses|does not support|doesn't support|can(?:no|')t handle)\b",
)
# Each of these is innocent alone. A long docstring with several kinds is written for developers.
_DEVELOPERS_TALK = [
    _any_of(r"\b(?:we|our)\b"),
    _any_of(
        r"\b(?:previously|originally|formerly|used to be|no longer|earlier versions?|legacy)\b"
    ),
    _any_of(r"\b(?:the|an?) (?:LLM|model) (?:would|kept|tend|often|sometimes|emit|return|sees?)"),
    _any_of(r"\b(?:validators?|pydantic|parser|callers?|call[- ]sites?|downstream|front-?end)\b"),
    _any_of(r"\b(?:refactor\w*|regression|migration|deliberately|intentionally|on purpose)\b"),
    _any_of(r"(?:\bPR|\bissue|\() ?#\d+|\bADR\b|\b\w+\.py\b|``\w+[_.(][\w.()]+``"),
]


def about_the_code(docstring: str) -> str | None:
    """The first phrase that speaks of the program's history or workings."""
    text = " ".join(docstring.split())
    if match := _ABOUT_THE_CODE.search(text):
        return match[0]
    signs = [sign[0] for talk in _DEVELOPERS_TALK if (sign := talk.search(text))]
    return '", "'.join(signs) if len(signs) >= (2 if len(text) > LONG_DOCSTRING else 3) else None
