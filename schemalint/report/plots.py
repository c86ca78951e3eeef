"""The report's plots, as inline SVG that takes its colours from the page."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import Affine2D, Bbox

from schemalint.report.document import IntervalPlot, Plot, Point

# Matplotlib draws in these stand-ins, and each then becomes the page's CSS variable.
_COLOURS = {
    name: f"#0a0b{number:02x}"
    for number, name in enumerate(["text", "muted", "line", "card", "accent", "good", "warn"])
}
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "schemalint",
    "font.size": 9.5,
    "text.parse_math": False,
    "text.color": _COLOURS["text"],
    "axes.edgecolor": _COLOURS["line"],
    "axes.labelcolor": _COLOURS["muted"],
    "axes.labelpad": 8,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": _COLOURS["line"],
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    **{f"{axis}tick.color": _COLOURS["muted"] for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 8 for axis in "xy"},
}
_WIDTH = 5.0  # inches, as are the other lengths
_HEIGHT = 2.9
# In points, with room for the larger type that a phone gets.
_CHARACTER_WIDTH = 7.2
_LINE_HEIGHT = 14
_PLACES = [(0, 1), (0, -1), (1, 0), (-1, 0)]  # above a dot, below, right and left


def draw_interval(plot: IntervalPlot, colour: str) -> Markup:
    with _axes(0.85, left=0.15, bottom=0.25) as axes:
        ends = [plot.low, plot.high]
        axes.plot(ends, [0, 0], color=_COLOURS[colour], lw=7, alpha=0.3, solid_capstyle="butt")
        _dot(axes, Point(plot.middle, 0, colour=colour))
        for x in plot.lines.values():
            axes.plot([x, x], [-1, 0.4], color=_COLOURS["muted"], lw=1, linestyle=(0, (3, 3)))
        left, right = min(*ends, *plot.lines.values()), max(*ends, *plot.lines.values())
        room = (right - left) * 0.14 or 1
        axes.set(xlim=(left - room, right + room), ylim=(-1, 1.5), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        named = [*reversed(dict(plot.lines).items()), (plot.label, plot.middle)]
        _label(axes, [Point(x, 0.2, name) for name, x in named], _PLACES[:1])
        return _svg(axes)


def draw_plot(plot: Plot) -> Markup:
    with _axes(_HEIGHT) as axes:
        steps = [step.x for step in plot.steps], [step.y for step in plot.steps]
        axes.step(*steps, where="post", color=_COLOURS["accent"], linewidth=2)
        for point in sorted(plot.points, key=lambda point: point.colour != "muted"):
            _dot(axes, point)
        xs, rates = zip(*((each.x, each.y) for each in (*plot.points, *plot.steps)), strict=True)
        room = max((max(xs) - min(xs)) * 0.1, 3)
        axes.set(xlabel=plot.x_label, xlim=(max(min(xs) - room, 0), max(xs) + room))
        # Close rates are spread out, and a rate of zero stays clear of the other axis.
        room = max((max(rates) - min(rates)) * 0.18, 0.03)
        low, high = min(rates) - room, max(rates) + room
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        axes.set(yticks=[tick for tick in ticks if 0 <= round(tick, 9) <= 1], ylim=(low, high))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(axis="y")
        _label(axes, [point for point in plot.points if point.label], _PLACES)
        return _svg(axes)


@contextmanager
def _axes(height: float, left: float = 0.58, bottom: float = 0.58) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH, height))
        figure.subplots_adjust(left / _WIDTH, bottom / height, 0.97, 1 - 0.05 / height)
        yield figure.add_subplot()


def _dot(axes: Axes, point: Point) -> None:
    size = 7 if point.colour == "muted" else 9
    fill, edge = _COLOURS[point.colour], _COLOURS["card"]
    axes.plot(point.x, point.y, "o", ms=size, color=fill, mec=edge, clip_on=False, zorder=3)


def _label(axes: Axes, points: Sequence[Point], places: Sequence[tuple[int, int]]) -> None:
    """Each text goes in the first free place around its dot, or is left out. Set limits first."""
    to_points = axes.transData + axes.figure.dpi_scale_trans.inverted() + Affine2D().scale(72)
    dots = [to_points.transform((point.x, point.y)) for point in points]
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in dots]
    for point, (left, bottom) in zip(points, dots, strict=True):
        width = _CHARACTER_WIDTH * len(point.label)
        for across, up in places:
            dx, dy = across * (width / 2 + 6), up * (_LINE_HEIGHT / 2 + 5)
            box = Bbox.from_bounds(
                left + dx - width / 2, bottom + dy - _LINE_HEIGHT / 2, width, _LINE_HEIGHT
            )
            if not box.count_overlaps(taken):
                taken.append(box)
                where: dict[str, Any] = {"ha": "center", "va": "center", "xytext": (dx, dy)}
                axes.annotate(point.label, (point.x, point.y), textcoords="offset points", **where)
                break


def _svg(axes: Axes) -> Markup:
    figure = axes.figure
    assert isinstance(figure, Figure)
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    svg = buffer.getvalue()
    for name, stand_in in _COLOURS.items():
        svg = svg.replace(f": {stand_in}", f": var(--{name})")
    return Markup(svg[svg.index("<svg") :])  # Matplotlib has escaped the labels
