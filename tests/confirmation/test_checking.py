"""The held-out check stops when its answer is plain, and its figures allow for that."""

import numpy as np
import pytest

from benchmarks.checks import draw, in_looks, pair

FIXED, BROKEN, SAME = pair(0, 1), pair(1, 0), pair(1, 1)


@pytest.mark.parametrize(
    ("pattern", "settings", "items", "verdict"),
    [
        ([FIXED, SAME], {}, 30, "better"),
        ([FIXED, *[SAME] * 5], {}, 60, "better"),
        ([FIXED, *[SAME] * 14], {}, 90, "better"),
        ([FIXED, *[SAME] * 17], {}, 90, "open"),
        ([BROKEN, *[SAME] * 9], {}, 30, "open"),
        ([SAME], {}, 60, "open"),
        ([FIXED, SAME], {"guards": ["team"]}, 90, "better"),
        ([SAME], {"margin": 0.05}, 90, "better"),
        ([BROKEN, *[SAME] * 4], {"margin": 0.05}, 30, "open"),
    ],
)
def test_it_stops_once_the_answer_is_plain_either_way(pattern, settings, items, verdict):
    found = in_looks((pattern * 90)[:90], **settings)
    assert (found.n, found.verdict(settings.get("margin"))) == (items, verdict)
    assert (found.planned, found.confidence) == (90 if items < 90 else None, 0.95)
    assert (found.p_value < 0.05) == (found.low > 0)


def test_an_early_stop_widens_the_interval_of_the_gain_and_of_each_field():
    early, once = in_looks([FIXED, SAME] * 45), in_looks([FIXED, SAME] * 15)
    assert early.n == once.n and early.p_value > once.p_value
    assert 0 < early.low < once.low < once.high < early.high
    team = early.by_field["team"]
    assert (team.baseline, team.best, team.low, team.p_value) == (0.5, 1, early.low, early.p_value)


@pytest.mark.slow
def test_the_looks_share_one_chance_of_a_false_gain():
    rng = np.random.default_rng(0)
    found = [in_looks(draw(rng, 120, gain=0.0)) for _ in range(200)]
    assert np.mean([each.low > 0 for each in found]) <= 0.04
    assert np.mean([each.n for each in found]) < 85
