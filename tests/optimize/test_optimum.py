"""A fit ends within 0.001 of the optimum that it approaches."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize
from simulated import record

from ssmikf import FIR, Additive, Smoother
from ssmikf.optimize.ascent import TOLERANCE
from ssmikf.optimize.search import Search
from ssmikf.terms import Smooth, Trend


def shortfall(model):
    """Return what L-BFGS-B gains from the fit's end, without the engine's gradient."""
    z = model.untransform_params(model.fit(return_params=True))

    def loss(z):
        return -model.loglike(z, transformed=False)

    bounds = optimize.Bounds(*model._bounds())
    polished = optimize.minimize(loss, z, method="L-BFGS-B", jac="3-point", bounds=bounds, tol=1e-10)
    return loss(z) - polished.fun


def noisy_walk(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(100).cumsum() * [2.3, 0.3, 5][seed % 3] + rng.standard_normal(100)


@pytest.mark.parametrize(("kernel", "noise"), [("tc", 0), ("dc", 0), ("ss", 0), ("tc+osc", 0), ("dc", 2)])
def test_a_response(kernel, noise):
    for seed in range(9):
        y, u = record(300, seed, sd=[0.05, 0.3, 1][seed % 3], ar=0.7 if noise else 0)
        assert shortfall(FIR(y, u, 30, kernel=kernel, noise=noise)) < 1e-3, seed


@pytest.mark.parametrize("engine", ["information", "dense"])
def test_several_inputs_of_which_one_has_no_effect(engine):
    for seed in range(4):
        y, u = record(120, seed, sd=0.3)
        others = np.random.default_rng(seed + 100).standard_normal((120, 2))
        model = FIR(y + 0.3 * others[:, 0], np.column_stack([u, others]), 8, kernel="tc", noise=1, engine=engine)
        assert shortfall(model) < 1e-3, seed


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_an_additive_model(family):
    for seed in range(24 if family == "gaussian" else 4):
        rng = np.random.default_rng(seed + 100)
        x = rng.uniform(-2, 2, 100)
        y = noisy_walk(seed) + np.sin(2 * x)
        if family == "poisson":
            y = rng.poisson(np.exp(1 + np.sin(2 * x) + 0.3 * np.sin(np.arange(100) / 9)))
        assert shortfall(Additive(y, [Smooth(x, knots=12), Trend(1)], family=family)) < 1e-3, seed


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("order", "level"), [(1, "local level"), (2, "smooth trend")])
def test_a_smoother_agrees_with_unobserved_components(order, level):
    for seed in range(15):
        y = noisy_walk(seed)
        res = Smoother(y, order=order).fit()
        peer = sm.tsa.UnobservedComponents(y, level, use_exact_diffuse=True)
        variances = res.scale * np.array([1, res.params.item()])
        theirs = peer.fit(disp=False, pgtol=1e-9, factr=10)
        assert theirs.llf - peer.loglike(variances) < 1e-3, seed
        if 1e-6 < theirs.params[1] / theirs.params[0] < 50:  # otherwise the data hardly bound the ratio
            assert res.params.item() == pytest.approx(theirs.params[1] / theirs.params[0], rel=0.02), seed


def test_precision_costs_a_tc_fit_few_evaluations(monkeypatch):
    counts = {TOLERANCE: [], 0.05: []}
    for seed in range(10):
        model = FIR(*record(500, seed), 125, kernel="tc", noise=0)
        engine = model._engine
        for tolerance, seen in counts.items():

            def counted(z, free, seen=seen, engine=engine):
                seen.append(z)
                return type(engine).differentiate(engine, z, free)

            monkeypatch.setattr(engine, "differentiate", counted)
            Search(engine, *model._bounds()).on(engine, tolerance).run()
    assert len(counts[0.05]) <= 4 * 10
    assert len(counts[0.05]) < len(counts[TOLERANCE]) <= len(counts[0.05]) + 2 * 10
