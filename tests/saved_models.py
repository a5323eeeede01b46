"""Small fits of every kind that can be saved. Run this file to freeze them for a new format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ssmikf import FIR, Additive, Smoother, kernels, load
from ssmikf.terms import AR, Categorical, Lags, Linear, Random, Seasonal, Smooth, Trend, Varying

FROZEN = Path(__file__).parent / "frozen"


def table(index=None):
    rng, index = (
        np.random.default_rng(0),
        pd.date_range("2020-03-01", periods=80, tz="Europe/Paris") if index is None else index,
    )
    data = pd.DataFrame(rng.standard_normal((80, 3)), index, ["a", "b é", "x"])
    data["y"] = np.convolve(data.a, [0, 1, 0.5])[:80] - data["b é"] + data.x + 0.3 * rng.standard_normal(80)
    data["z"] = data.y + rng.standard_normal(80)
    return data.assign(
        n=rng.poisson(np.exp(1 + 0.4 * data.y)),
        kind=pd.Categorical(rng.choice(["q", "p"], 80), ["q", "p"]),
        group=np.arange(80) % 4,
    )


def gappy(data):
    data = data.copy()
    data.iloc[[9, 30], [0, 3]] = np.nan
    data.iloc[50, 3] = 90
    return FIR(data.y[5:].drop(data.index[40]), data[["a", "b é"]], exog=data.x).fit()


def fixed(data):
    model = FIR(
        data.y,
        data[["a", "b é"]],
        {"a": range(-1, 5), "b é": 2},
        kernel={"a": kernels.SS(3) + kernels.TC(beta=0.5), "b é": "di"},
        noise=(1, 0, 1),
        trend="level",
        seasonal=7,
    )
    return model.fit_constrained({"b é.beta": 1.0})


def small(data, rows=slice(60), **options):
    return FIR(data.y[rows], data.a[rows], 4, **{"kernel": "tc", "noise": 1} | options).fit()


def integrator(data):
    with pytest.warns(UserWarning, match="integrates"):
        return FIR(data.a.cumsum().values + 0.1 * data.x.values, data.a.values).fit()


def additive(data):
    terms = [Lags(data.a, 3), Smooth(data.x, knots=8), Categorical(data.kind), Random(data.group, {0: {1}, 2: [1, 3]})]
    return Additive(data.y, [*terms, Varying(data["b é"]), Linear(data.z), Trend(1), Seasonal(7, 1), AR()]).fit()


MODELS = {
    "automatic": gappy,
    "fixed": fixed,
    "student": lambda data: small(data, family="t"),
    "records": lambda data: FIR.from_records([(data.y[:40], data.a[:40]), (data.y[45:], data.a[45:])], 4).fit(),
    "appended": lambda data: small(data).append(data.y[60:], data.a[60:]),
    "extended": lambda data: small(data).extend(data.y[60:], data.a[60:]),
    "applied": lambda data: small(data).apply(data.y[60:], data.a[60:]),
    "integrator": integrator,
    "outputs": lambda data: FIR(data[["y", "z"]], data.a, 4, kernel="tc", noise=0, correlated=True).fit(),
    "counts": lambda data: FIR(data.n, data.a, family="negbin", trend="ct", exposure=2).fit(),
    "additive": additive,
    "smoother": lambda data: Smoother(data.n.values, data.x.values, family="binomial", trials=60, smoothing=9).fit(),
    "kernel": lambda data: Smoother(data.y, kernel="tc+exp", weights=1 + data.n).fit(),
    "adaptive": lambda data: Smoother(data.y + 9 * (np.arange(80) > 40), order=1, adaptive=True).fit(),
}


def band_and_forecast(res, conditional):
    """Return the main estimate with its band, and a forecast with its intervals."""
    model = res.model
    if isinstance(model, Smoother):
        return res.get_curve(conditional=conditional), res.get_forecast(3, conditional=conditional)
    if type(model) is Additive:
        new = {"a": 0.5, "b é": 0.1, "x": 0.0, "z": 1.0, "kind": "p", "group": 1}
        return res.get_term("x", conditional=conditional), res.get_forecast(3, new, conditional=conditional)
    exog = 0.0 if isinstance(model, FIR) and model.exog_names else None
    forecast = res.get_forecast(3, 0.5, exog=exog, conditional=conditional)
    return res.get_impulse_response(conditional=conditional), forecast["z"] if isinstance(forecast, dict) else forecast


def answers(res, conditional=True):
    """Return what a user would read off some results. The conditional answers hold in every later release."""
    band, forecast = band_and_forecast(res, conditional)
    numbers = {
        "llf": res.llf,
        "params": res.params,
        "estimate": band.estimate,
        "sd": band.sd,
        "forecast": forecast.predicted_mean,
        "interval": forecast.conf_int(),
        "resid": res.resid,
    }
    return {name: np.ravel(values).astype(float) for name, values in numbers.items()}


def freeze_answers(folder):
    """Write down the conditional answers of the files in `folder`, with null for NaN."""
    expected = {}
    for file in sorted(folder.glob("*.nc")):
        expected[file.stem] = {
            name: [None if np.isnan(value) else float(f"{value:.10g}") for value in values]
            for name, values in answers(load(file)).items()
        }
    with (folder / "conditional.json").open("x") as stream:
        json.dump(expected, stream, allow_nan=False)


if __name__ == "__main__":
    from ssmikf.io.storage import FORMAT

    folder = FROZEN / f"format{FORMAT}"
    folder.mkdir(parents=True)
    for name, make in MODELS.items():
        make(table()).save(folder / f"{name}.nc")
    freeze_answers(folder)
