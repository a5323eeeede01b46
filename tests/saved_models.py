"""Small fits of every kind that can be saved. Run this file to freeze them for a new format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from ssmikf import FIR, Additive, Smoother, kernels
from ssmikf.io.storage import FORMAT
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
    "integrator": lambda data: FIR(data.a.cumsum().values + 0.1 * data.x.values, data.a.values).fit(),
    "outputs": lambda data: FIR(data[["y", "z"]], data.a, 4, kernel="tc", noise=0, correlated=True).fit(),
    "counts": lambda data: FIR(data.n, data.a, family="negbin", trend="ct", exposure=2).fit(),
    "additive": additive,
    "smoother": lambda data: Smoother(data.n.values, data.x.values, family="binomial", trials=60, smoothing=9).fit(),
    "kernel": lambda data: Smoother(data.y, kernel="tc+exp", weights=1 + data.n).fit(),
    "adaptive": lambda data: Smoother(data.y + 9 * (np.arange(80) > 40), order=1, adaptive=True).fit(),
}


def answers(res):
    """Return what a user would read off some results, as plain numbers."""
    model, new = res.model, {"a": 0.5, "b é": 0.1, "x": 0.0, "z": 1.0, "kind": "p", "group": 1}
    if isinstance(model, Smoother):
        band, forecast = res.get_curve(), res.get_forecast(3)
    elif type(model) is Additive:
        band, forecast = res.get_term("x"), res.get_forecast(3, new)
    else:
        band, forecast = (
            res.get_impulse_response(),
            res.get_forecast(3, 0.5, exog=0.0 if isinstance(model, FIR) and model.exog_names else None),
        )
    forecast = forecast["z"] if isinstance(forecast, dict) else forecast
    numbers = [res.llf], res.params, band.estimate, band.sd, forecast.conf_int(), np.asarray(res.resid)[-5:]
    return np.concatenate([np.ravel(each) for each in numbers]).tolist()


if __name__ == "__main__":
    folder, expected = FROZEN / f"format{FORMAT}", {}
    folder.mkdir(parents=True)
    for name, make in MODELS.items():
        res = make(table())
        res.save(folder / f"{name}.nc")
        expected[name] = [float(f"{value:.8g}") for value in answers(res)]
    (folder / "answers.json").write_text(json.dumps(expected))
