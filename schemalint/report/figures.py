"""Numbers and stock phrases, spelled the same way in every report."""

from dataclasses import dataclass

from schemalint.llm.records import dollars

CALLERS = {
    "prompt": "with a prompt that schemalint built",
    "call": "through your own function",
    "replay": "by replaying your logged requests",
}


def percent(rate: float) -> str:
    return f"{rate:.1%}"


def points(difference: float) -> str:
    """A difference of two rates, in percentage points with a sign."""
    return f"{difference * 100:+z.1f}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def seconds(duration: float) -> str:
    return f"{duration:.2f} s" if duration < 1 else f"{duration:.1f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def in_groups(groups: int | None) -> str:
    """Follows a count of items, of which near copies count as one."""
    return "" if groups is None else f" in {count(groups, 'group')}"


def shots(number: int, with_reasoning: bool) -> str:
    return count(number, "shot") + (" with reasoning" if with_reasoning else "")


def footer(seed: int, calls: int, cost: float | None, reused: int = 0) -> str:
    earlier = f", and {reused:,} replies from earlier runs" if reused else ""
    spent = f"{count(calls, 'call')}, cost {dollars(cost)}{earlier}"
    return f"Measured by schemalint with seed {seed}: {spent}."


def relative_change(before: float, after: float) -> str:
    """`after` against `before`, as a signed percentage. There is none from zero."""
    return f"{after / before - 1:+z.0%}" if before else ""


@dataclass(frozen=True)
class Scale:
    """How a metric's values are spelled: a rate in percent and points, another as it is."""

    title: str = ""
    is_rate: bool = True
    lower_is_better: bool = False

    @property
    def heading(self) -> str:
        return self.title[:1].upper() + self.title[1:]

    @property
    def unit(self) -> str:
        return " points" if self.is_rate else ""

    def level(self, value: float) -> str:
        return percent(value) if self.is_rate else f"{value:z,.3f}"

    def level_range(self, low: float, high: float) -> str:
        return f"{low:.0%} to {high:.0%}" if self.is_rate else f"{low:z,.2f} to {high:z,.2f}"

    def short_range(self, low: float, high: float) -> str:
        return f"{low * 100:.0f}-{high:.0%}" if self.is_rate else self.level_range(low, high)

    def change(self, gain: float) -> str:
        """A gain as the change in the metric, which is a fall where lower is better."""
        change = -gain if self.lower_is_better else gain
        return points(change) if self.is_rate else f"{change:+z,.3f}"

    def change_range(self, low: float, high: float) -> str:
        ends = (high, low) if self.lower_is_better else (low, high)
        return " to ".join(map(self.change, ends))
