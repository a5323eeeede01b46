"""What the methods race on. To add a problem, write a function of the seed that returns a `case`, and list it.

kind        the case holds                               and the answer is
response    y, u of shape (rows, inputs), lags, options  the taps, of shape (inputs, lags)
record      y, u, and the rows that are `held` out       y in those rows, simulated
curve       y at equal steps, and the order              the curve
table       a table with y, and the rows `held` out      the mean of y in those rows
likelihood  y, a pulse test                              one likelihood; only the time counts
draw        y at equal steps                             one posterior draw; only the time counts

`options` are what ssmikf is told, where it is not left to choose.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import signals
from scipy import signal, special
from scipy.io import wavfile


def relative(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def beside_the_mean(estimate, truth):
    return rms(estimate, truth) / truth.std()


def rms(estimate, truth):
    return np.mean((estimate - truth) ** 2) ** 0.5


def deviance(estimate, truth):
    return 2 * special.kl_div(truth, estimate).mean()


def case(kind, truth=None, error=relative, **data):
    """Return what a method sees, the truth, and the measure of error."""
    return SimpleNamespace(kind=kind, **data), truth, error


def response(y, u, g, **options):
    g = np.atleast_2d(g)
    return case("response", g, y=y, u=u.reshape(len(u), -1), lags=g.shape[1], options=options)


def paper(seed, folder):
    """The paper's size. Non-windowing with no constant is the model that impulseest fits."""
    rng, k = np.random.default_rng(seed), np.arange(125)[:, None]
    g = (rng.uniform(0.6, 0.95, 4) ** k * np.cos(rng.uniform(0, 0.6, 4) * k)) @ rng.standard_normal(4)
    u = rng.standard_normal(624)
    y = signal.fftconvolve(u, g, "valid")
    y += y.std() / np.sqrt(10) * rng.standard_normal(500)
    return response(y, u[124:], g, kernel="tc", noise="white", initial="nw", trend="n")


def two_inputs(seed, folder):
    """Delays, an offset, AR(1) inputs and noise, and 2% of the outputs missing."""
    rng = np.random.default_rng([7, seed])
    g = np.array([signals.low_order(rng), signals.low_order(rng)])
    u = np.column_stack([signals.coloured(rng, 1199, 0.7) for _ in g])
    y = sum(signal.fftconvolve(column, taps, "valid") for column, taps in zip(u.T, g))
    y = 5 + y + y.std() / 10**0.5 * signals.coloured(rng, 1000, 0.7)
    return response(np.where(rng.random(1000) < 0.02, np.nan, y), u[199:], g[:, :80])


def long(lags, kind, seed, folder):
    return response(*signals.long_record(kind, lags, seed=seed), kernel="dc", noise="white")


def many_rows(seed, folder):
    return response(*signals.long_record("AR(1)", 200, 10**6, seed), kernel="tc", noise="white")


def room(seed, folder):
    """Speech through a measured room at 30 dB. Division needs the tail too, so every method gets it."""
    speech, g = (wavfile.read(folder / f"{name}_16k.wav")[1].astype(float) for name in ("speech", "room_ir"))
    y = signal.fftconvolve(speech, g)
    y += y[: len(speech)].std() * 10**-1.5 * np.random.default_rng(seed).standard_normal(len(y))
    return response(y, np.pad(speech, (0, len(g) - 1)), g, kernel="dc", noise="white", initial="pw")


def pulse(seed, folder):
    rng = np.random.default_rng(seed)
    g = signal.lfilter([0.045], [1, -0.999], rng.standard_normal(10**6)) * np.exp(-3e-6 * np.arange(10**6))
    return case("likelihood", y=g + 0.3 * rng.standard_normal(10**6))


def walk(rows, kind, seed, folder):
    rng = np.random.default_rng(seed)
    truth = 1e-3 * rng.standard_normal(rows).cumsum().cumsum()
    return case(kind, truth if kind == "curve" else None, rms, y=truth + rng.standard_normal(rows), rough=False)


def rough(name, seed, folder):
    """One of Donoho and Johnstone's curves, with seven times the noise's standard deviation."""
    truth = 7 * signals.CURVES[name] / signals.CURVES[name].std()
    return case("curve", truth, rms, y=truth + np.random.default_rng(seed).standard_normal(len(truth)), rough=True)


def table(name, seed, folder):
    """The seed picks one of five random folds to hold out."""
    outcome = {"mcycle": "accel", "munich_rent": "rentsqm", "chicago_nmmaps": "death"}[name]
    data = pd.read_csv(folder / f"{name}.csv").rename(columns={outcome: "y"})
    if outcome == "death":
        lagged = {f"pm{k}": data.pm10.interpolate().shift(k) for k in range(16)}
        data = data[["y", "time", "temp", "dow"]].assign(**lagged).dropna()
    held = np.random.default_rng(0).permutation(len(data)) % 5 == seed
    error = deviance if outcome == "death" else rms
    return case("table", data.y.values[held], error, name=name, data=data.assign(y=data.y.mask(held)), held=held)


def records(folder):
    """Yield each record's name, outputs and inputs."""

    def read(name, index=None):
        return pd.read_csv(folder / f"{name}.csv", index_col=index, parse_dates=index in ("date", "month"))

    for name, outputs, index in [
        ("gas_furnace", ["co2"], None),
        ("hair_dryer", ["temperature"], None),
        ("ball_beam", ["position"], None),
        ("robot_arm", ["acceleration"], None),
        ("cd_player_arm", ["y1", "y2"], None),
        ("glass_furnace", [f"y{k}" for k in range(1, 7)], None),
        ("tclab_step", ["temperature"], "time_s"),
        ("tclab_two_heaters", ["T1", "T2"], "time_s"),
        ("rainfall_runoff", ["flow"], "date"),
    ]:
        data = read(name, index)
        yield name, data[outputs], data.drop(columns=outputs)
    juice = read("frozen_juice", "month")
    yield "frozen_juice", (100 * np.log(juice.price / juice.ppi).diff()).to_frame("price")[1:], juice[["fdd"]][1:]
    fmri = read("event_related_fmri")
    yield "event_related_fmri", fmri[["bold"]], pd.get_dummies(fmri.events, prefix="type").iloc[:, 1:] * 1.0
    weather = pd.concat([read(f"groundwater_{name}", "date") for name in ("rain", "evap")], axis=1, sort=True)
    yield "groundwater", read("groundwater_head", "date"), weather.dropna()


def record(name, seed, folder):
    """The seed picks an output. Its last 30% is held out, or for the well the years from 2005."""
    outputs, u = next(tables for label, *tables in records(folder) if label == name)
    output = outputs.iloc[:, seed]
    cut = pd.Timestamp("2005") if name == "groundwater" else output.index[int(0.7 * len(output))]
    return case(
        "record",
        output[output.index >= cut].values,
        beside_the_mean,
        name=name,
        y=output[output.index < cut],
        u=u,
        held=output.index[output.index >= cut],
    )


RECORDS = dict.fromkeys(["gas_furnace", "hair_dryer", "ball_beam", "robot_arm", "tclab_step", "rainfall_runoff"], 1)
RECORDS |= {"frozen_juice": 1, "event_related_fmri": 1, "groundwater": 1}
RECORDS |= {"cd_player_arm": 2, "glass_furnace": 6, "tclab_two_heaters": 2}  # by name, the outputs
# By name: the function, how many seeds, and whether it reads the folder of public records.
PROBLEMS = {
    "paper": (paper, 9, False),
    "two inputs": (two_inputs, 20, False),
    **{f"lags {10**k}": (partial(long, 10**k, "white"), 1, False) for k in range(2, 7)},
    **{f"coloured {10**k}": (partial(long, 10**k, "AR(1)"), 1, False) for k in (3, 4)},
    "many rows": (many_rows, 1, False),
    "room": (room, 1, True),
    "pulse": (pulse, 1, False),
    **{f"walk {10**k}": (partial(walk, 10**k, "curve"), 1, False) for k in (6, 7)},
    "draw": (partial(walk, 10**6, "draw"), 1, False),
    **{name: (partial(rough, name), 10, False) for name in signals.CURVES},
    **{name: (partial(table, name), 5, True) for name in ("mcycle", "munich_rent", "chicago_nmmaps")},
    **{name: (partial(record, name), outputs, True) for name, outputs in RECORDS.items()},
}
