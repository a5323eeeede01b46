"""A million rows of three inputs with AR noise and 2% of outputs missing, fitted with no settings; then streaming."""

import resource

import numpy as np
from scipy import signal
from signals import coloured, low_order
from timing import machine, seconds

import ssmikf


def simulate(rows):
    rng = np.random.default_rng(0)
    g, u = [low_order(rng) for _ in range(3)], np.column_stack([coloured(rng, rows, 0.5) for _ in range(3)])
    y = 5 + sum(signal.fftconvolve(column, taps)[:rows] for column, taps in zip(u.T, g)) + coloured(rng, rows, 0.8)
    return np.where(rng.random(rows) < 0.02, np.nan, y), u, np.array(g)


def fit(y, u):
    res = ssmikf.FIR(y, u).fit()
    res.get_impulse_response()
    return res


print(machine())
fit(*simulate(10_000)[:2])  # compile
for rows in 10**4, 10**5, 10**6:
    y, u, g = simulate(rows + 10)
    time, res = seconds(lambda: fit(y[:-10], u[:-10]), 1e-9)  # noqa: B023
    error = np.linalg.norm([res.impulse_responses(199, k) for k in range(3)] - g) / np.linalg.norm(g)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in kilobytes
    update = seconds(lambda: res.append(y[-10:], u[-10:]).forecast(1, inputs=0.0))[0]  # noqa: B023
    print(
        f"{rows:9,} rows: {time:4.1f} s, {megabytes:4.0f} MB, error {error:.2%}; an update takes {1e3 * update:.0f} ms"
    )
