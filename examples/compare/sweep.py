"""Time every public operation at a small size, the usual one, and ten times that.

The usual size is 5,000 rows and 100 lags, and only the rows grow unless the name says otherwise. The last
column is the ratio of the last two times, which is 10 for a cost that is linear.
"""

import argparse
import contextlib
import functools
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from numba.core import event
from scipy import signal
from signals import coloured
from timing import machine, matches

import ssmikf
from ssmikf import FIR, Additive, Smoother, terms

SIZES = 500, 5000, 50_000
JOBS = {}  # by name, a function of the rows that sets up and returns what is timed


@functools.cache
def table(rows, inputs=2, lags=100):
    """Return dated inputs u0, u1, ..., an output y with AR noise, counts n, and covariates."""
    rng, k = np.random.default_rng([11, rows, inputs]), np.arange(lags) / lags
    data = pd.DataFrame(
        {f"u{j}": coloured(rng, rows, 0.6) for j in range(inputs)},
        pd.date_range("2000", periods=rows, freq="h", name="time"),
    )
    g = [np.exp(-rng.uniform(6, 15) * k) * np.sin(rng.uniform(5, 25) * k) for _ in range(inputs)]
    clean = sum(signal.fftconvolve(data[f"u{j}"], g[j])[:rows] for j in range(inputs))
    clean /= clean.std()
    more = {
        "x": rng.uniform(0, 6, rows),
        "group": rng.integers(100, size=rows),
        "n": rng.poisson(np.exp(1 + 0.3 * clean)),
    }
    return data.assign(y=3 + clean + 0.4 * coloured(rng, rows, 0.5), z=clean + rng.standard_normal(rows), **more)


def fir(rows, output="y", inputs=1, lags=100, gaps=None, **options):
    data = table(rows, inputs, lags if isinstance(lags, int) else 100).copy()
    if gaps:
        data.loc[np.random.default_rng(0).random(rows) < 0.03, gaps] = np.nan
    return FIR(data[output], data.filter(regex=r"u\d"), lags, **{"kernel": "dc", "noise": 1} | options)


def fitting(name, model):
    """Enter construction, the fit and the default bands."""

    def job(rows):
        res = model(rows).fit()
        kind = type(res.model)
        return (
            res.get_curve()
            if kind is Smoother
            else res.get_term(res.model.term_names[0])
            if kind is Additive
            else res.get_impulse_response()
        )

    JOBS[f"fit: {name}"] = lambda rows: functools.partial(job, rows)


def using(name, use, model=fir):
    """Enter something done with fresh results."""
    JOBS[name] = lambda rows: functools.partial(use, model(rows).fit(), table(rows, 1))


AUTOMATIC = {"lags": "auto", "kernel": "auto", "noise": "auto"}
OWN = ssmikf.kernels.SSMi(lambda b: -b, lambda t, b: np.exp(-b * t) / (t + 1), 1, params={"b": (1e-3, 3)}, name="own")
for setting in [
    AUTOMATIC,
    *({"kernel": kernel} for kernel in [*ssmikf.kernels.CATALOGUE, "tc+osc", OWN]),
    *({"noise": noise} for noise in ["white", 8, (1, 0, 1), (0, 1, 1)]),
    *({"trend": trend} for trend in ["level", "smooth"]),
    {"seasonal": 24},
    {"initial": "est"},
    {"family": "t"},
    {"noise": "white", "noise_variance": "ls"},
    *({"output": "n", "noise": "white", "family": family} for family in ["poisson", "negbin"]),
    {"output": "n", "noise": "white", "family": "binomial", "trials": 50},
    {"output": "n", "family": "poisson"} | AUTOMATIC,
    {"engine": "iterative"},
    *({"gaps": column} | more for column in ["y", "u0"] for more in [{}, AUTOMATIC]),
    *({"inputs": inputs, "lags": 20} for inputs in [3, 10, 30]),
    *({"inputs": inputs} | AUTOMATIC for inputs in [3, 10, 30]),
    *({"output": ["y", "z"], "correlated": correlated} for correlated in [False, True]),
]:
    label = ", ".join(f"{key}={value}" for key, value in setting.items() if value != "auto")
    fitting(
        label + ", automatic" * ("auto" in setting.values()) if label else "automatic",
        functools.partial(fir, **setting),
    )
for engine in "dense", "statsmodels":
    fitting(
        f"engine={engine}, a fiftieth of the rows, 8 lags",
        lambda rows, engine=engine: fir(rows // 50 + 20, lags=8, engine=engine),
    )
fitting("lags are a tenth of the rows", lambda rows: fir(rows, lags=rows // 10))
fitting("lags are a tenth of the rows, 3 inputs", lambda rows: fir(rows, inputs=3, lags=rows // 10))
fitting(
    "lags are a tenth of the rows, automatic", lambda rows: FIR(*(table(rows, 1, rows // 10)[k] for k in ("y", "u0")))
)
fitting(
    "a step test",
    lambda rows: FIR(
        table(rows).z.values - np.expm1(-9 * np.arange(rows) / rows),
        np.arange(rows) > 5,
        rows - 20,
        kernel="ss",
        noise=0,
    ),
)


def slow_test(rows):
    time = np.arange(rows) / rows
    u = 1.0 * ((time > 0.03) & (time < 0.55))
    clean = signal.lfilter([15 / rows], [1, 15 / rows - 1], u)
    return FIR(clean + 0.05 * np.random.default_rng(12).standard_normal(rows), u)


fitting("a slow step up and down, automatic", slow_test)
fitting(
    "ten records",
    lambda rows: FIR.from_records(
        [(d.y, d.u0) for k in range(10) for d in [table(rows, 1)[k * rows // 10 :][: rows // 10]]],
        30,
        kernel="dc",
        noise=1,
    ),
)
for setting in (
    {},
    {"adaptive": True},
    {"kernel": "dc"},
    {"kernel": "ssmis2"},
    {"family": "poisson"},
    {"family": "negbin"},
):
    fitting(f"Smoother {setting}", lambda rows, s=setting: Smoother(table(rows).n, **s))
fitting("Smoother, scattered", lambda rows: Smoother(table(rows).z + np.sin(table(rows).x), table(rows).x))
fitting(
    "Smoother, scattered, dc", lambda rows: Smoother(table(rows).z + np.sin(table(rows).x), table(rows).x, kernel="dc")
)


def additive(rows, family="gaussian", timed=()):
    data = table(rows, 1)
    return Additive(data.n, [terms.Lags(data.u0, 30), terms.Smooth(data.x), terms.Random(data.group), *timed], family)


fitting("Additive", additive)
fitting("Additive, poisson", lambda rows: additive(rows, "poisson"))
fitting("Additive, poisson, trend", lambda rows: additive(rows, "poisson", [terms.Trend()]))
fitting("Additive, trend and seasonal", lambda rows: additive(rows, timed=[terms.Trend(), terms.Seasonal(24)]))

for name in "step_response", "gain", "frequency_response", "effects", "components", "prediction":
    using(f"get_{name}", lambda res, data, name=name: getattr(res, f"get_{name}")())
for name in "step_response", "frequency_response", "prediction":
    using(
        f"get_{name}, lags a tenth of the rows",
        lambda res, data, name=name: getattr(res, f"get_{name}")(),
        lambda rows: fir(rows, lags=rows // 10),
    )
for name in "plot", "plot_bode", "plot_components", "plot_profile", "plot_diagnostics":
    using(name, lambda res, data, name=name: getattr(res, name)().savefig(io.BytesIO()))
for name, use in {
    "summary": lambda res, data: str(res.summary()),
    "get_response": lambda res, data: res.get_response(data.u0),
    "get_forecast": lambda res, data: res.get_forecast(50, 0.0),
    "simulate": lambda res, data: res.simulate(len(data), repetitions=10),
    "append": lambda res, data: res.append([3.0] * 5, [0.0] * 5).get_gain(),
    "extend": lambda res, data: res.extend([3.0] * 5, [0.0] * 5).llf,
    "apply": lambda res, data: res.apply(data.y, data.u0).resid,
    "profile intervals": lambda res, data: res.conf_int(method="profile"),
    "save": lambda res, data: res.save("model.nc"),
    "save, load and bands": lambda res, data: res.save("model.nc") or ssmikf.load("model.nc").get_gain(),
    "to_control": lambda res, data: res.to_control("auto"),
    "100 draws": lambda res, data: res.sample(100, 1, warmup=0),
}.items():
    using(name, use)
for name, use in {
    "100 draws": lambda res, data: res.sample(100, 1, warmup=0),
    "1,000 particles": lambda res, data: res.particle_filter(1000),
    "intervals": lambda res, data: res.get_prediction().conf_int(),
    "summary": lambda res, data: str(res.summary()),
}.items():
    using(f"counts: {name}", use, lambda rows: Smoother(table(rows).n, order=1, family="poisson"))
JOBS["fit_many, a channel for 25 rows"] = lambda rows: functools.partial(
    ssmikf.fit_many,
    xr.DataArray(
        table(1000, 1).y.values + np.random.default_rng(0).standard_normal((rows // 25, 1000)), dims=["channel", "time"]
    ),
    table(1000, 1).u0.values,
    50,
    kernel="tc",
    noise=0,
)


def command(line, rows):
    table(rows, 1).to_csv("data.csv")
    table(rows, 1).to_csv("local.csv", sep=";", decimal=",", date_format="%d/%m/%Y %H:%M")
    fir(rows).fit().save("model.nc")
    return functools.partial(
        subprocess.run, [sys.executable, "-m", "ssmikf", *line.split()], check=True, capture_output=True
    )


for line in [
    "--help",
    "fit data.csv --output y --input u0",
    "fit local.csv --output y --input u0",
    "fit data.csv --output y --input u0 --plot a.png --save a.nc",
    "predict model.nc data.csv",
    "smooth data.csv --output y --table a.csv",
    "compare data.csv --output y --input u0",
]:
    JOBS[f"ssmikf {line}"] = functools.partial(command, line)


def measure(job, rows):
    """Return the least of up to three timings, each after a fresh set-up and free of compilation."""
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        run, start = job(rows), time.perf_counter()
        with event.install_recorder("numba:compile") as compiling:
            run()
        times += [] if compiling.buffer else [time.perf_counter() - start]
        plt.close("all")
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--skip", nargs="+", default=[], help="patterns to leave out")
    arguments = parser.parse_args()
    os.environ["MPLBACKEND"] = "agg"
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    print(machine())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, job in JOBS.items():
            if matches(name, arguments.patterns) and not matches(name, arguments.skip):
                job(SIZES[0])()  # load compiled code
                times = [measure(job, rows) for rows in SIZES]
                print(
                    f"{name:66}" + "".join(f"{each:8.3f}" for each in times) + f"{times[2] / times[1]:6.1f}", flush=True
                )


if __name__ == "__main__":
    main()
