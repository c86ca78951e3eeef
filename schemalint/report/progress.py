"""The live display of a run, on stderr."""

import time
from collections.abc import Callable
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from schemalint.llm.records import dollars
from schemalint.report.text import plain, shorten

_SECONDS_BETWEEN_LINES = 10


class RunProgress:
    """A bar that a terminal redraws. A log gets a plain line now and then, and the last one."""

    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True)
        self._bar = Progress(
            SpinnerColumn(),
            BarColumn(bar_width=16),
            TimeElapsedColumn(),
            TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=self._console,
            expand=True,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._unlogged: str | None = None
        self._next_line_at = 0.0
        self.said: set[str] = set()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()
        self._log()

    def update(self, calls: int, max_calls: int | None, cost: float | None, status: str) -> None:
        parts = [f"{calls:,} calls" if max_calls is None else f"{calls:,}/{max_calls:,} calls"]
        if cost:
            parts.append(dollars(cost))
        line = "  ".join([*parts, shorten(status)]).rstrip()
        if self._console.is_interactive:
            self._bar.update(self._task, completed=calls, total=max_calls, description=line)
            return
        self._unlogged = line
        if time.monotonic() >= self._next_line_at:
            self._log()

    def up_to(self, max_calls: int | None) -> Callable[[int, float | None, str], None]:
        """What a run with this cap reports its progress to."""
        return lambda calls, cost, status: self.update(calls, max_calls, cost, status)

    def notify(self, message: str) -> None:
        """Print a message that stays, above the bar. None is printed twice."""
        if message not in self.said:
            self.said.add(message)
            self._console.print(plain(message), soft_wrap=True)

    def _log(self) -> None:
        if self._unlogged is not None:
            self.notify(self._unlogged)
            self._unlogged = None
            self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
