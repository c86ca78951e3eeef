"""What a study's replies say about any choice of options, tried or not.

Each field has a Bayesian logistic regression of its own: the log-odds of a right value are a sum
of a term for the item and terms for the options. The item terms pair the comparisons, and one
reply counts for every option in its trial, which is what makes a few hundred calls enough.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import special
from threadpoolctl import ThreadpoolController

# The label of the chosen option, for each parameter that is changed. Empty for the original.
Choices = dict[str, str]
Marks = dict[str, float]  # A reply's score on each field. It is empty if none could be read.
Array = NDArray[np.float64]
UNCHANGED = "unchanged"
_READABLE = "<readable>"  # This stands for a field that is right in each reply that can be read.

# These are standard deviations, in log-odds.
BASE_SPREAD = 2.5
ITEM_SPREAD = 1.2
STEADY_ITEM_SPREAD = 4.0  # This is for a model whose answer to an item seldom changes by luck.
INTERACTION_SPREAD = 0.3  # A schema may be this far from the sum of its options.
SIDE_EFFECT_SPREAD = 1.0
SIDE_EFFECT_EVIDENCE = 2.0  # It takes this log Bayes factor to believe that a field has any.
STEADY = 0.5  # From this correlation between replies to one item, a model counts as steady.
LEAST_REPEATS = 40  # It takes so many marks that several schemas got, to tell.
PENALTY = 0.025  # An edit must be worth this share of one field's values.
SUSPECT_LOSS = 1.3  # An option that loses so many standard errors on a guarded field is out.
DRAWS = 400
_NEVER_WRONG = 8.0  # These are the log-odds of a field with no mistake so far.
# The matrices are small, and on a busy machine idle BLAS threads cost far more than they save.
_one_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")


def _over_items(spread: float) -> float:
    """MacKay's factor turns the odds on a middling item into those over easy and hard ones."""
    return 1 / math.sqrt(1 + math.pi * spread**2 / 8)


class Term(NamedTuple):
    """A coefficient of the regression, with its prior. Several options may share one."""

    name: str
    mean: float
    spread: float
    sign: int = 1


class OptionFacts(TypedDict):
    fields: list[str]  # those that it is meant to mend
    terms: list[Term]  # its own comes first
    edits: float
    share: NotRequired[float]  # It bears on this share of the items, if not on all.


class SpaceFacts(TypedDict):
    """All that a sampler needs to know of the options. The study holds it as an attribute."""

    weights: dict[str, float]  # each field's part in the score, where a top-level field is 1
    guards: list[str]
    options: dict[str, dict[str, OptionFacts]]  # by parameter and label
    # Each item has only a few of the marks, as with tools. The weights are then parts of 1 field.
    is_sparse: NotRequired[bool]


class Record(NamedTuple):
    choices: Choices
    marks: Mapping[str, Marks]  # by item


class Lead(NamedTuple):
    """How far one schema is ahead of another, in the score from 0 to 1."""

    mean: float
    error: float

    @property
    def z(self) -> float:
        return self.mean / self.error if self.error else 0.0


class Posterior:
    """Draws from the normal approximation at the mode.

    `base` is laid out by draw and field, and `effects` by draw, field and option.
    """

    def __init__(self, space: SpaceFacts, records: Iterable[Record], seed: int = 0) -> None:
        self.options = [(name, label) for name, each in space["options"].items() for label in each]
        self._places = {option: place for place, option in enumerate(self.options)}
        merged: dict[tuple[int, ...], dict[str, Marks]] = {}
        for choices, marks in records:
            for item, own in marks.items():
                merged.setdefault(self.places(choices), {})[item] = own | {_READABLE: bool(own)}

        facts = [space["options"][name][label] for name, label in self.options]
        self.fields, self._guards = [*space["weights"], _READABLE], space["guards"]
        self.is_sparse = space.get("is_sparse", False)
        self.field_count = 1.0 if self.is_sparse else sum(space["weights"].values())
        self.weights = np.array([*space["weights"].values(), self.field_count])
        is_own = np.array([[f in each["fields"] for each in facts] for f in space["weights"]], bool)
        self.is_own = np.vstack([is_own, is_own.all(axis=0)])
        # An edit to the whole schema costs more to read and to run than one to a single field.
        reach = np.sqrt(np.maximum(self.weights[:-1] @ is_own, 1))
        self.penalties = PENALTY * reach * [each["edits"] for each in facts]
        self._terms = [[Term(*term) for term in each["terms"]] for each in facts]
        self.is_hopeful = np.array([own.mean > 0 for own, *_ in self._terms], bool)
        self._shares = [each.get("share", 1.0) for each in facts]
        self._records = merged
        self.replies = np.zeros(len(facts))  # in which each option had a part
        for places, marks in merged.items():
            self.replies[list(places)] += len(marks)

        self._steadiness = _steadiness(merged.values(), list(space["weights"]))
        random = np.random.default_rng([seed, int(sum(map(len, merged.values())))])
        with _one_thread():
            fits = [self._fit_field(place, random) for place in range(len(self.fields))]
        draws, pulls = (np.stack(each, axis=-2) for each in zip(*fits, strict=True))
        self.base, self.effects = draws[..., 0], draws[..., 1 : len(facts) + 1]
        self._interactions = dict(zip(merged, draws[..., len(facts) + 1 :].T, strict=True))
        self._pulls = pulls[:, 1 : len(facts) + 1]
        self.fails_a_guard = self._failing_guards()

    def places(self, choices: Choices) -> tuple[int, ...]:
        return tuple(sorted(map(self._places.__getitem__, choices.items())))

    def chances(self, odds: Array) -> Array:
        return np.asarray(special.expit(_over_items(ITEM_SPREAD) * odds))

    def odds(self, choices: Choices, *, neutral: bool = False) -> Array:
        """By draw and field. If `neutral`, no family of edits is expected to help or to hurt."""
        places = list(self.places(choices))
        odds = self.base + self.effects[..., places].sum(axis=-1)
        return np.asarray(odds - neutral * self._pulls[:, places].sum(axis=-1))

    def utility(self, choices: Choices) -> float:
        """Its expected score in fields, less a penalty for each edit."""
        places = self.places(choices)
        odds = self.odds(choices) + self._interactions.get(places, np.zeros(1)).T
        score = self.chances(odds).mean(axis=0) @ self.weights
        return float(score - self.penalties[list(places)].sum())

    def lead(self, choices: Choices, over: Choices) -> Lead:
        """By the replies alone."""
        ours, theirs = (self.chances(self.odds(each, neutral=True)) for each in (choices, over))
        gains = (ours - theirs) @ self.weights / self.field_count
        return Lead(float(gains.mean()), float(gains.std()))

    def share(self, choices: Choices, over: Choices) -> float:
        """Of the items on which the two differ. On few, an edit shows little and harms little."""
        return max(self._shares[at] for at in {*self.places(choices)} ^ {*self.places(over)})

    def spread_of_pairs(self, choices: Choices, over: Choices) -> float:
        """Of an item's difference in score between the two. A steady model repeats its mistakes."""
        p, q = (self.chances(self.odds(each)).mean(axis=0) for each in (choices, over))
        shared = self._steadiness * (np.minimum(p, q) - p * q)
        variances = p * (1 - p) + q * (1 - q) - 2 * shared
        return math.sqrt(variances @ self.weights**2) / self.field_count

    def passes_guards(self, choices: Choices) -> bool:
        return not self.fails_a_guard[list(self.places(choices))].any()

    def _failing_guards(self) -> NDArray[np.bool_]:
        guarded = [field in self._guards for field in self.fields]
        effects = self.effects[:, guarded] - self._pulls[guarded]
        return np.asarray((effects.mean(axis=0) < -SUSPECT_LOSS * effects.std(axis=0)).any(axis=0))

    def _fit_field(self, place: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Draws of the base, of each option and of each interaction, and the priors' pull on each.

        Options for other fields are taken to leave this one alone, until its marks say otherwise.
        """
        field, own = self.fields[place], self.is_own[place]
        rows = [
            (number, item, marks[field])
            for number, by_item in enumerate(self._records.values())
            for item, marks in by_item.items()
            if field in marks
        ]
        if rows and all(mark >= 1 for *_, mark in rows):
            nothing = np.zeros(1 + len(own) + len(self._records))
            return np.tile(np.r_[_NEVER_WRONG, nothing[1:]], (DRAWS, 1)), nothing
        alone = [terms if is_own else [] for terms, is_own in zip(self._terms, own, strict=True)]
        spread = STEADY_ITEM_SPREAD if self._steadiness else ITEM_SPREAD
        fit = _Regression(alone, list(self._records), rows, spread)
        if self.replies[~own].any():
            disturbed = [
                terms or [Term(f"beside {option}", 0, SIDE_EFFECT_SPREAD)] * bool(replies)
                for option, (terms, replies) in enumerate(zip(alone, self.replies, strict=True))
            ]
            other = _Regression(disturbed, list(self._records), rows, spread)
            if field in self._guards or other.evidence > fit.evidence + SIDE_EFFECT_EVIDENCE:
                fit = other
            if field == _READABLE and fit is other:
                # Every score hangs on this one, so doubt about all options would drown each gain.
                effects = other.draws(random)[:, 1 : len(own) + 1]
                losses = ~own * -effects.mean(axis=0) / (effects.std(axis=0) + 1e-9)
                are_blamed = own | (losses >= min(SUSPECT_LOSS, losses.max()))
                blamed = [terms * bool(x) for terms, x in zip(disturbed, are_blamed, strict=True)]
                fit = _Regression(blamed, list(self._records), rows, spread)
        return fit.draws(random), fit.pull


def _steadiness(schemas: Iterable[Mapping[str, Marks]], fields: Sequence[str]) -> float:
    """The correlation between the marks that several schemas got on one item, or 0 if it is low.

    At temperature 0 it is often high. A few items that an option mends then prove a good deal.
    """
    cells: dict[str, dict[str, list[float]]] = {field: defaultdict(list) for field in fields}
    for by_item in schemas:
        for item, marks in by_item.items():
            for field in cells.keys() & marks.keys():
                cells[field][item].append(marks[field])
    within = overall = count = 0.0
    for own in cells.values():
        repeats = [np.array(marks) for marks in own.values() if len(marks) > 1]
        if repeats and (variance := float(np.concatenate(repeats).var())):
            within += sum(float(marks.var(ddof=1)) for marks in repeats)
            overall, count = overall + variance * len(repeats), count + len(repeats)
    correlation = 1 - within / overall if count >= LEAST_REPEATS else 0.0
    return correlation if correlation >= STEADY else 0.0


class _Regression:
    """One field's. Each row is a schema's number, an item and a mark.

    Whatever the items' spread, the terms are in the units that they have with `ITEM_SPREAD`.
    """

    def __init__(
        self,
        options: Sequence[Sequence[Term]],
        schemas: Sequence[tuple[int, ...]],
        rows: Sequence[tuple[int, str, float]],
        item_spread: float,
    ) -> None:
        self._item_spread, scale = item_spread, _over_items(ITEM_SPREAD) / _over_items(item_spread)
        apart = INTERACTION_SPREAD / scale
        interactions = ([Term(f"schema {each}", 0, apart)] for each in schemas)
        sums = [[Term("base", 0, BASE_SPREAD)], *options, *interactions]
        terms = {term.name: term for each in sums for term in each}
        columns = {name: column for column, name in enumerate(terms)}
        self._sums = np.zeros((len(sums), len(terms)))
        for row, each in enumerate(sums):
            self._sums[row, [columns[term.name] for term in each]] = [term.sign for term in each]
        self._mean, self._spread = np.array([(t.mean, t.spread) for t in terms.values()]).T
        by_schema = np.zeros((len(schemas), len(terms)))
        for number, places in enumerate(schemas):
            parts = [0, *(1 + place for place in places), 1 + len(options) + number]
            by_schema[number] = self._sums[parts].sum(axis=0)
        # A term that no reply has a part in keeps its prior.
        self._seen = np.flatnonzero(by_schema.any(axis=0))
        self._fit(scale * by_schema[:, self._seen], rows)

    def _fit(self, by_schema: Array, rows: Sequence[tuple[int, str, float]]) -> None:
        """Newton's method. The items' terms are eliminated, since each meets only its own rows."""
        items = {item: column for column, item in enumerate(dict.fromkeys(r[1] for r in rows))}
        replied, marks = np.zeros((2, len(by_schema), len(items)))
        for number, item, mark in rows:
            replied[number, items[item]], marks[number, items[item]] = 1, mark
        replied /= _dispersion(np.array([mark for *_, mark in rows]))
        prior, precision = self._mean[self._seen], self._spread[self._seen] ** -2.0
        terms, ease = prior.copy(), np.zeros(len(items))
        for _ in range(50):
            odds = (by_schema @ terms)[:, None] + ease
            chance = special.expit(odds)
            surplus, curve = replied * (marks - chance), replied * chance * (1 - chance)
            slope = by_schema.T @ surplus.sum(axis=1) - precision * (terms - prior)
            item_slope = surplus.sum(axis=0) - ease / self._item_spread**2
            item_curve, shared = curve.sum(axis=0) + self._item_spread**-2, by_schema.T @ curve
            curvature = (by_schema.T * curve.sum(axis=1)) @ by_schema + np.diag(precision)
            curvature -= (shared / item_curve) @ shared.T
            step = np.linalg.solve(curvature, slope - shared @ (item_slope / item_curve))
            item_step = (item_slope - shared.T @ step) / item_curve
            longest = float(np.abs([*step, *item_step, 0]).max())
            terms, ease = terms + step / max(longest, 1), ease + item_step / max(longest, 1)
            if longest < 0.01:
                break
        self._mode, self._covariance = terms, np.linalg.inv(curvature)
        misfit = (replied * (np.logaddexp(0, odds) - marks * odds)).sum()
        distance = precision @ (terms - prior) ** 2 + ease @ ease / self._item_spread**2
        volume = np.linalg.slogdet(curvature)[1] + np.log(item_curve).sum()
        self.evidence = float(-misfit - (distance + volume - np.log(precision).sum()) / 2)

    def draws(self, random: np.random.Generator) -> Array:
        """They come in opposite pairs, so that their mean is exact."""
        noise = random.standard_normal((DRAWS // 2, len(self._mean)))
        noise = np.concatenate([noise, -noise])
        terms = self._mean + noise * self._spread
        scale = np.linalg.cholesky(self._covariance)
        terms[:, self._seen] = self._mode + noise[:, self._seen] @ scale.T
        return np.asarray(terms @ self._sums.T)

    @property
    def pull(self) -> Array:
        """How far each sum is from where it would be if every prior were centred on zero."""
        pull, seen = self._mean.copy(), self._seen
        pull[seen] = self._covariance @ (self._mean[seen] / self._spread[seen] ** 2)
        return np.asarray(self._sums @ pull)


def _dispersion(marks: Array) -> float:
    """1 for right-or-wrong marks. Partial credit varies less, so each mark says more."""
    mean = float(marks.mean()) if len(marks) else 0
    return max(float(marks.var()) / (mean * (1 - mean)), 0.25) if 0 < mean < 1 else 1.0
