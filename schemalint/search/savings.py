"""The search for the schema with the fewest tokens that is no worse than the original."""

from collections.abc import Iterator

from schemalint.edits import BoundLength, Describe, DescribeClass, Edit, RemoveField
from schemalint.search.catalog import catalog
from schemalint.search.forms import sentences_of
from schemalint.search.history import LEAST_ITEMS, Candidate
from schemalint.search.parameters import Option
from schemalint.search.planner import Planner, Round, Stage
from schemalint.search.posterior import Choices
from schemalint.search.space import Space

LEAST_SAVING = 0.03  # of the original's tokens
SUSPECT_LOSS, CLEAR_LOSS = 1.0, 2.0  # behind the original, in standard errors
ENOUGH_ITEMS = 60
SIDE_BY_SIDE = 3  # candidates, beside the original
OUTPUT_WEIGHT = 4  # an output token's price in input tokens, where the price is unknown


def savings(space: Space) -> Iterator[Choices]:
    """Only reasoning and wording go, since the user's code may read any other field."""
    no_reasoning: list[Edit] = []
    short_reasoning: list[Edit] = []
    brief: list[Edit] = []
    silent: list[Edit] = []
    schema = space.edited(())
    for owner in space.objects.values():
        thoughts = [f for f in owner.fields if f.is_reasoning and f.name not in owner.labelled]
        no_reasoning += [RemoveField(owner.name, field.name) for field in thoughts]
        shortest = catalog().bound[-1].max_length
        short_reasoning += [
            BoundLength(owner.name, f.name, None, shortest) for f in thoughts if f.kind == "text"
        ]
        for field in (f for f in owner.fields if f.description and f not in thoughts):
            silent.append(Describe(owner.name, field.name, ""))
            if len(sentences := sentences_of(field.description)) > 1:
                brief.append(Describe(owner.name, field.name, sentences[0]))
    if schema.json_schema.get("description"):
        silent.append(DescribeClass(schema.root.name, ""))
    like = Option("suggested", "It saves tokens on every call.")
    reasoning, *wordings = (space.adopt(edits, like) for edits in (no_reasoning, silent, brief))
    yield from (reasoning, *(reasoning | each for each in wordings), *wordings)
    yield space.adopt(short_reasoning, like)


class SavingsPlanner(Planner):
    """There are few candidates, so all run side by side until they are seen to lose."""

    def next_round(self, answers: int) -> Round:
        plan, running = Round(stage=Stage.JOIN), self._study.running
        if not self.rounds:
            self._ask(plan, "original", {})
            for trial in self.queue:
                self._ask(plan, trial.origin, trial.choices)
            self._schedule(plan, LEAST_ITEMS, max(answers, len(running)))
            return plan
        kept = [self._history.original, *self._hopeful()[:SIDE_BY_SIDE]]
        self._stop(plan, {r.trial.number: True for r in running if r.candidate not in kept})
        for candidate in kept:
            self._ask(plan, "joined", candidate.config.choices)
        if len(kept) > 1 and min(len(each.outcomes) for each in kept) < ENOUGH_ITEMS:
            self._schedule(plan, LEAST_ITEMS, answers)
        plan.stage, plan.leader = Stage.JOIN if plan.items else Stage.CLOSE, self.leader().number
        return plan

    def leader(self) -> Candidate:
        sound = (each for each in self._hopeful() if self._loss(each) < SUSPECT_LOSS)
        return next(sound, self._history.original)

    def winner(self) -> Choices:
        """Each edit's evidence is the tokens that it saves."""
        return self.leader().config.choices

    def _hopeful(self) -> list[Candidate]:
        """The cheapest first."""
        cheaper = sorted(filter(self._saves, self._history.measured), key=self._price)
        return [each for each in cheaper if self._loss(each) < CLEAR_LOSS]

    def _loss(self, candidate: Candidate) -> float:
        posterior, choices = self._study.posterior, candidate.config.choices
        return posterior.lead({}, choices).z if posterior.passes_guards(choices) else CLEAR_LOSS

    def _saves(self, candidate: Candidate) -> bool:
        return self._price(candidate) < 1 - LEAST_SAVING

    def _price(self, candidate: Candidate) -> float:
        """As a share of the original's, on the items that both answered."""
        original, price = self._history.original, self._history.task.caller.client.price
        weight = price.output / price.input if price and price.input else OUTPUT_WEIGHT
        shared = candidate.shared_with(original)
        replies = (
            [each.outcomes[index].reply for index in shared] for each in (candidate, original)
        )
        own, before = (sum(r.input_tokens + weight * r.output_tokens for r in rs) for rs in replies)
        return own / before if before else 1.0
