"""Every cell of the table in docs/features.md is true."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import ssmikf
from ssmikf import FIR, Additive, Smoother
from ssmikf.terms import ARIMA, Lags, Trend

LINES = (Path(__file__).parents[1] / "docs" / "features.md").read_text("utf-8").splitlines()
(_, *MODELS), _, *ROWS = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in LINES if line[:1] == "|")

rng = np.random.default_rng(0)
U = pd.Series(rng.standard_normal(140), pd.period_range("2020-01-06", periods=140, freq="D"), name="u")
TABLE = pd.DataFrame(rng.poisson(np.exp(2 + 0.3 * U.values[:, None]), (140, 2)), U.index, ["y", "z"])


class Case:
    """One column of the table."""

    def __init__(self, name):
        self.name = name
        self.kind = {"Additive": Additive, "Smoother": Smoother}.get(name, FIR)
        self.options = {"family": "poisson"} if name == "with a family" else {}
        output = TABLE if name == "several outputs" else TABLE.y
        self.y = output[:112]
        self.later = (output[112:], *{FIR: [U], Additive: [U.to_frame()], Smoother: []}[self.kind])
        self.data = TABLE.assign(u=U)
        if name == "a panel":
            self.options = {"groups": "unit"}
            self.data = pd.concat({unit: self.data.assign(y=TABLE[unit]) for unit in "yz"}, names=["unit", "day"])
            self.y = self.data.y.groupby("unit").head(112)
            self.later = self.data.y.groupby("unit").tail(28), U

    def fit(self, y=None, **options):
        y = self.y if y is None else y
        if self.kind is FIR:
            return FIR(y, U, **{"lags": 2, "kernel": "tc", "noise": 0} | self.options | options).fit()
        if self.kind is Smoother:
            return Smoother(y, **options).fit()
        terms = [Lags(U, options.pop("lags", 2)), ARIMA(options.pop("noise")) if "noise" in options else Trend(1)]
        return Additive(y, terms, **options).fit()

    def weekly(self):
        return self.y.groupby(self.y.index.get_level_values(-1).asfreq("W")).sum()

    def filtered(self):
        res = self.fit(trend="level") if self.kind is FIR else self.fit()
        return res.get_term("curve" if self.kind is Smoother else "trend", kind="filtered").estimate[-1]

    def from_formula(self):
        formula = f"{' + '.join(pd.DataFrame(self.y))} ~ lags(u, 2, 'tc')"
        return self.kind.from_formula(formula, self.data, noise=0, **self.options).fit().llf

    def reloaded(self, path):
        self.fit().save(path)
        return ssmikf.load(path).llf


PROBES = {
    "automatic lags": lambda case: case.fit(lags="auto").llf,
    "negative lags": lambda case: case.fit(lags=range(-2, 2)).get_impulse_response().estimate.sel(lag=-2),
    "a list of lags": lambda case: case.fit(lags=[0, 7]).llf,
    "ARIMA noise": lambda case: case.fit(noise=(1, 1, 1)).llf,
    "Student's t noise": lambda case: case.fit(family=("poisson", "t") if "family" in case.options else "t").llf,
    "weights": lambda case: case.fit(weights=1 + U**2).llf,
    "aggregate": lambda case: case.fit(case.weekly(), aggregate="sum").llf,
    'noise_variance="profile"': lambda case: case.fit(noise_variance="profile").llf,
    "from_records": lambda case: (
        case.kind.from_records([(case.y, U), case.later], 2, kernel="tc", noise=0, **case.options).fit().llf
    ),
    "groups": lambda case: case.fit(groups=case.options.get("groups", np.arange(112) // 28)).llf,
    "pool": lambda case: case.kind(case.y, {"u": U, "v": U**2}, 2, pool="smooth", **case.options).fit().llf,
    "nonlinear": lambda case: case.fit(nonlinear="input").llf,
    "predictor": lambda case: case.fit(predictor=2).llf,
    "period": lambda case: case.fit(period=140).llf,
    "complex signals": lambda case: case.fit(case.y + 1j * case.y.shift(1, fill_value=7)).llf,
    "append": lambda case: case.fit().append(*case.later).resid[-28:],
    "forgetting": lambda case: case.fit().append(*case.later, forgetting=0.98).resid[-28:],
    "apply": lambda case: case.fit().apply(*case.later).resid,
    "extend": lambda case: case.fit().extend(*case.later).resid,
    "forecast": lambda case: case.fit().forecast(3),
    "simulate": lambda case: case.fit().simulate(3, anchor="end"),
    "dynamic prediction": lambda case: case.fit().predict(start=50, dynamic=True),
    "filtered terms": Case.filtered,
    "get_components": lambda case: case.fit().get_components().sd[..., 2:],
    "baseline": lambda case: case.fit().get_components(baseline={"u": 0}).sd[..., 2:],
    "totals": lambda case: case.fit().get_components(totals="M").sd,
    "backtest": lambda case: case.fit().backtest(-2).rmse,
    "rsquared": lambda case: case.fit().rsquared,
    "from_formula": Case.from_formula,
    "plot_heatmap": lambda case: len(case.fit().plot_heatmap().axes),
    "plot_contributions": lambda case: len(case.fit().plot_contributions().axes),
    "test_input": lambda case: case.fit().test_input("u").pvalue,
    "get_contrast": lambda case: case.fit().get_contrast({"u": [1, -1]}, 1).sd,
    "cov_response": lambda case: len(case.fit().cov_response()),
    "cov_type": lambda case: case.fit().model.fit(cov_type="HAC").llf,
    "checks": lambda case: len(case.fit().checks),
    "plot_residuals": lambda case: len(case.fit().plot_residuals().axes),
    "compare": lambda case: case.fit().compare(*case.later).fit,
    "get_process": lambda case: case.fit().get_process().sd.sel(parameter="gain"),
    "get_modes": lambda case: case.fit().get_modes().sizes["mode"],
    "get_reverberation": lambda case: case.fit().get_reverberation().sizes["input"],
    "sample": lambda case: case.fit().sample(5, 1, warmup=5).to_array().size,
    "to_statespace": lambda case: (model := case.fit().model.to_statespace()).loglike(model.start_params),
    "cross_check": lambda case: ssmikf.cross_check(case.fit()),
    "save": lambda case: case.reloaded("fit.nc"),
}


def test_every_feature_has_a_row():
    assert [row[0] for row in ROWS] == list(PROBES)


@pytest.mark.parametrize(
    ("feature", "model", "cell"),
    [pytest.param(row[0], model, cell, id=f"{row[0]}-{model}") for row in ROWS for model, cell in zip(MODELS, row[1:])],
)
def test_a_cell_works_or_says_why_not(feature, model, cell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if cell == "yes":
        assert np.isfinite(np.asarray(PROBES[feature](Case(model)), float)).all()
        plt.close("all")
        return
    assert cell.startswith("no: ") and len(cell) > 12
    with pytest.raises((ValueError, TypeError, AttributeError, NotImplementedError)):
        PROBES[feature](Case(model))
