"""Several records, each at its own level."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from simulated import lagged, record

import ssmikf
from ssmikf import FIR


def at_levels(seed, rows=150):
    """The outputs' levels rise with the inputs', by more than the gain of 1 explains."""
    pairs = [record(rows, 10 * seed + k, sd=0.2) for k in range(3)]
    return [(y + 8 * k, u + 2 * k) for k, (y, u) in enumerate(pairs)]


@pytest.mark.parametrize("options", [{}, {"lags": 20, "kernel": "tc", "noise": "white"}])
def test_the_levels_of_records_do_not_pass_for_a_gain(options):
    for seed in range(3):
        res = FIR.from_records(at_levels(seed), **options).fit()
        assert res.get_gain().estimate.item() == pytest.approx(1, abs=0.15)
        assert res.get_effects().estimate.sel(effect="const[0]") == pytest.approx(-12, abs=0.6)


def test_own_constants_are_exact_and_are_kept(tmp_path):
    records = at_levels(3, 80)
    res = FIR.from_records(records, 12, kernel="tc", noise=1).fit()
    assert (ssmikf.cross_check(res, ["dense"]) < 1e-7).all(axis=None)
    res.save(tmp_path / "fit.nc")
    again = ssmikf.load(tmp_path / "fit.nc")
    assert again.llf == pytest.approx(res.llf) and "const[1]" in again.summary().as_text()
    assert again.forecast(30, inputs=4.0)[-1] == pytest.approx(16, abs=0.2)
    assert np.std(again.apply(*records[-1]).resid[15:]) < 0.3
    assert FIR.from_records(records, 12, kernel="tc", noise=0, shared_constant=True).fit().get_gain().estimate > 3


def test_counts_have_the_glm_with_an_indicator_for_each_record():
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(200) + k for k in range(2)]
    records = [(rng.poisson(np.exp(1 + 0.3 * u + k)), u) for k, u in enumerate(inputs)]
    res = FIR.from_records(records, 1, kernel="di", noise=0, family="poisson").smooth([1e6, 0.1])
    design = np.vstack([np.c_[lagged(u, range(2)), np.ones(200), np.full(200, k)][1:] for k, u in enumerate(inputs)])
    glm = sm.GLM(np.concatenate([y[1:] for y, _ in records]), design, sm.families.Poisson()).fit()
    assert_allclose(res.impulse_responses(1), glm.params[:2], atol=1e-4)
    assert res.forecast(2, inputs=0.0)[-1] == pytest.approx(np.exp(glm.params[2:].sum()), rel=1e-3)


def test_records_that_cannot_have_their_own_constants():
    records = at_levels(4)
    with pytest.raises(ValueError, match="'x' is constant in each record"):
        FIR.from_records([(y, u, np.full(len(y), k)) for k, (y, u) in enumerate(records)])
    short = [(y[:5], u[:5]) for y, u in records]
    res = FIR.from_records([short[0], *records[1:], short[1]], 20, kernel="tc", noise=0, initial="nw").fit()
    assert res.get_gain().estimate.item() == pytest.approx(1, abs=0.15)
