"""The default beside least-squares ARX at its best order, on plants under feedback.

The unstable plants are of the first and second order, under proportional or state feedback, with white noise in the
equation or on the measurement. The stable ones are the scoreboard's closed loops.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scenarios import scenario
from scipy import signal
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import ssmikf


def unstable_loop(seed, rows=1000):
    """Return y, u, the plant's numerator and denominator in the lag operator, and its unstable pole."""
    rng = np.random.default_rng([17, seed])
    pole = 1 + np.exp(rng.uniform(np.log(0.01), np.log(0.5)))
    other = rng.uniform(0.2, 0.9) * rng.integers(2)
    if other and rng.random() < 0.25:  # a growing oscillation
        pole *= np.exp(1j * rng.uniform(0.2, 1.5))
        other = pole.conjugate()
    a = np.poly([pole, other]).real
    b = np.array([0, rng.uniform(0.05, 1), 0])
    wanted = np.poly(rng.uniform(0.3, 0.85) * np.array([1, rng.uniform(0, 1) * bool(other)]))
    controller = (wanted - a)[1:] / b[1]  # u(t) = r(t) - c0 y(t) - c1 y(t-1)
    noise = b[1] * 10 ** rng.uniform(-1.5, -0.3) * rng.standard_normal(rows + 200)
    noise = signal.lfilter(a, 1, noise) if rng.random() < 0.5 else noise
    reference = rng.standard_normal(rows + 200)
    y = signal.lfilter(b, wanted, reference) + signal.lfilter(1, wanted, noise)
    u = reference - signal.lfilter(controller, 1, y)
    return y[200:] + rng.uniform(-5, 5), u[200:], b, a, pole


def arx(y, u, order, first):
    """Return the numerator and denominator of least squares, with input lags from `first` on."""
    rows = np.arange(order, len(y))
    columns = [y[rows - k] for k in range(1, order + 1)] + [u[rows - k] for k in range(first, order + 1)]
    found = np.linalg.lstsq(np.column_stack([*columns, np.ones(len(rows))]), y[rows], rcond=None)[0]
    return np.append(np.zeros(first), found[order:-1]), np.append(1, -found[:order])


def orders(rows):
    return [order for order in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64) if 4 * order < rows]


def unstable(seed):
    y, u, b, a, pole = unstable_loop(seed)
    res = ssmikf.FIR(y, u).fit()
    frequencies = np.geomspace(0.002, 0.5, 50)
    truth = signal.freqz(b, a, frequencies, fs=1)[1]
    band = res.get_frequency_response(frequencies).isel(input=0)

    def error(values):
        return np.linalg.norm(values - truth) / np.linalg.norm(truth)

    row = {"predictor form": bool(res.model.predictor), "error": error(band.estimate * np.exp(1j * band.phase))}
    row["ARX error"] = min(error(signal.freqz(*arx(y, u, k, 1), frequencies, fs=1)[1]) for k in orders(len(y)))
    row["covered"] = ((band.lower <= abs(truth)) & (abs(truth) <= band.upper)).mean().item()
    found = res.get_poles().isel(pole=0) if res.model.predictor else None
    row["pole within 2%"] = found is not None and abs(found.value.item() / pole - 1) < 0.02
    row["pole covered"] = found is not None and bool(found.lower <= abs(pole) <= found.upper)
    return row


def stable(seed):
    y, u, g, _, kinds = scenario(seed, input="closed loop", inputs=1)
    rows = kinds["rows"]
    y, u, g = y[:rows], u[:rows, 0], np.pad(g, (0, rows))[:rows]
    if not g.any():
        return {}
    with np.errstate(all="ignore"):
        rivals = [signal.lfilter(*arx(y, u, order, 0), np.eye(1, rows)[0]) for order in orders(rows)]
        errors = [np.linalg.norm(each - g) for each in [ssmikf.FIR(y, u).fit().impulse_responses(rows - 1), *rivals]]
    return {"error": errors[0] / np.linalg.norm(g), "ARX error": np.nanmin(errors[1:]) / np.linalg.norm(g)}


def prepare():
    threadpool_limits(1)
    warnings.simplefilter("ignore")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=3000, help="the first seed; those below were developed on")
    parser.add_argument("--count", type=int, default=200)
    given = parser.parse_args()
    for case in unstable, stable:
        with ProcessPoolExecutor(initializer=prepare) as pool:
            seeds = range(given.first, given.first + given.count)
            rows = list(tqdm(pool.map(case, seeds), total=given.count, disable=None))
        table = pd.DataFrame(rows).dropna()
        print(f"{len(table)} {case.__name__} plants; ARX is at the order that is best against the truth")
        print(table.astype(float).agg(["mean", "median"]).round(3).to_string())
        print(f"the default has the lower error in {(table.error <= table['ARX error']).mean():.0%}\n", flush=True)


if __name__ == "__main__":
    main()
