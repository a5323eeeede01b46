"""A slice of the scoreboard in examples/compare: every plant, under inputs and disturbances drawn at random."""

from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="module")
def table():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples" / "compare")
        from scenarios import PLANTS
        from scoreboard import score

    return pd.DataFrame(score(seed, plant=plant, rows=250) for seed, plant in enumerate([*PLANTS] * 6, 50_000))


def test_the_further_families_are_scored(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "compare")
    from scenarios import FAMILIES
    from scoreboard import score

    fixed = {"plant": "first order", "input": "white", "disturbance": "white"}
    rows = [score(1, family=family, rows=FAMILIES[family][1], **fixed) for family in FAMILIES]
    assert not any(row["crashed"] for row in rows)
    assert pd.DataFrame(rows).taps.mean() > 0.75


def test_no_scenario_crashes(table):
    assert not table.crashed.any()


def test_few_scenarios_are_silently_wrong(table):
    assert table.silent.mean() < 0.1


@pytest.mark.parametrize("what", ["taps", "gains", "forecasts"])
def test_bands_cover(table, what):
    assert table[what].mean() > 0.85


def test_bands_are_tight_under_a_rich_input(table):
    assert table.query("input in ['white', 'binary']").width.median() < 0.2
