"""Categorical inputs and regressors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from simulated import record, respond, taps

import ssmikf

KINDS = np.random.default_rng(0).choice(3, 400, p=[0.6, 0.2, 0.2])
WORDS = np.array(["idle", "open", "shut"])[KINDS]
DUMMIES = {"one": 1.0 * (KINDS == 1), "two": 1.0 * (KINDS == 2)}
Y = respond(DUMMIES["one"] - 2 * DUMMIES["two"]) + record(g=[0.0])[0]


def fit(y, u, lags=15, **options):
    return ssmikf.FIR(y, u, lags, kernel="tc", noise="white", **options).fit()


@pytest.fixture(scope="module")
def by_hand():
    return fit(Y, DUMMIES)


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Categorical(KINDS), "1 2"),
        (pd.Series(KINDS / 2, dtype="category"), "0.5 1"),
        (pd.Categorical(KINDS, [-1, 0, 1, 2]), "1 2"),
        (pd.Categorical.from_codes(KINDS, ["off", "low", "high"]), "low high"),
        (WORDS, "open shut"),
        (list(WORDS), "open shut"),
        (pd.Series(WORDS), "open shut"),
        (pl.Series(WORDS, dtype=pl.Categorical), "open shut"),
        (pl.Series(np.array(["z", "y", "x"])[KINDS], dtype=pl.Enum(["z", "y", "x"])), "y x"),
        (pa.chunked_array([pa.array(KINDS).dictionary_encode()]), "1 2"),
        (pd.Series(pd.arrays.ArrowExtensionArray(pa.array(WORDS).dictionary_encode())), "open shut"),
    ],
)
def test_a_response_for_each_level_but_the_first(by_hand, column, levels):
    res = fit(Y, {"valve": column})
    assert res.model.input_names == [f"valve[{level}]" for level in levels.split()]
    assert_allclose(taps(res), taps(by_hand))
    assert_allclose(res.get_gain().estimate, [1, -2], atol=0.1)


def test_an_effect_for_each_level_but_the_first():
    y, u = record()
    res = fit(y + np.array([0, 5, 1])[KINDS], u, exog={"day": pd.Categorical(KINDS)})
    assert_allclose(res.get_effects().estimate.sel(effect=["day[1]", "day[2]"]), [5, 1], atol=0.03)
    assert res.forecast(1, 0.0, exog=1)[0] - res.forecast(1, 0.0, exog=[0])[0] == pytest.approx(5, abs=0.03)


def test_levels_are_remembered(by_hand, tmp_path):
    fit(Y, {"valve": pd.Categorical(KINDS)}).save(tmp_path / "fit.nc")
    res = ssmikf.load(tmp_path / "fit.nc")
    dummies = {"one": [0, 0, 0], "two": [1, 0, 1]}
    for future in [2, 0, 2], [2.0, 0.0, 2.0], ["2", "0", "2"], pd.Categorical([2, 0, 2], [2, 0]):
        assert_allclose(res.forecast(3, future), by_hand.forecast(3, dummies))
        assert_allclose(taps(res.append(Y[:3], future)), taps(by_hand.append(Y[:3], dummies)))
    assert_allclose(res.forecast(3, 0), by_hand.forecast(3, 0.0))
    assert_allclose(res.apply(Y, KINDS).resid, by_hand.apply(Y, DUMMIES).resid)
    with pytest.raises(ValueError, match="'valve' has the level '7' at row 1, which was not fitted"):
        res.forecast(2, [0, 7])


@pytest.mark.parametrize("kind", [np.array, pd.Categorical])
def test_each_experiment_may_have_levels_of_its_own(kind):
    words = [np.where(k == KINDS, WORDS, "idle") for k in (9, 1, 2)]
    outputs = [respond((each == "open") - 2.0 * (each == "shut")) + record(g=[0.0])[0] for each in words]
    res = ssmikf.FIR.from_records(list(zip(outputs, map(kind, words))), 15, kernel="tc", noise=0).fit()
    assert_allclose(res.get_gain().estimate, [1, -2], atol=0.1)


def test_settings_by_name_cover_every_level():
    model = ssmikf.FIR(Y, {"valve": WORDS}, {"valve": 9, "valve[shut]": 4}, kernel={"valve": "tc"}, noise=0)
    assert model.lags == {"valve[open]": range(10), "valve[shut]": range(5)}


def test_a_missing_level_is_unknown_and_a_code_is_no_level():
    coded = pd.Categorical(np.where(np.arange(400) == 90, -999, KINDS))
    with pytest.raises(ValueError, match="missing=-999"):
        fit(Y, coded)
    expected = fit(Y, {name: np.where(coded == -999, np.nan, each) for name, each in DUMMIES.items()})
    assert_allclose(taps(fit(Y, coded, missing=-999)), taps(expected))
    assert_allclose(taps(fit(Y, coded.remove_categories(-999))), taps(expected))


def test_a_list_of_events_has_a_response_for_every_kind(by_hand):
    events = pd.Series(WORDS, name="valve")[KINDS > 0]
    assert_allclose(taps(fit(pd.Series(Y), events, between="zero")), taps(by_hand))


@pytest.mark.parametrize(
    ("column", "message"),
    [(pd.Categorical(["a"] * 400), "constant"), (["1,5", "2,5"] * 200, "holds text"), ([1, 2, "n/a", 1] * 100, "text")],
)
def test_what_is_no_category(column, message):
    with pytest.raises(ValueError, match=message):
        fit(Y, column)


def test_counts():
    counts = np.random.default_rng(0).poisson(np.exp(3 + respond(DUMMIES["one"])))
    res = fit(counts, {"valve": WORDS}, family="poisson")
    assert_allclose(res.get_gain().estimate, [1, 0], atol=0.2)
    assert res.forecast(1, "open") > res.forecast(1, "idle")


def test_trial_types_of_an_fmri_record(read):
    table = read("event_related_fmri")
    response = ssmikf.FIR(table.bold, table.events.astype("category"), 15).fit().get_impulse_response()
    assert list(response.input.values) == [f"events[{kind}]" for kind in range(1, 7)]
    assert response.estimate.idxmax("lag").isin([2, 3, 4]).all() and (response.lower.sel(lag=3) > 0).all()
