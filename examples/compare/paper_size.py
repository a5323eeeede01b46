"""Time a TC fit with bands at the paper's size (125 lags, 500 samples), and on a long record.

PyPI's impulseest needs NumPy below 2.4, so it runs in an environment of its own:

    python -m venv .venv-peer && .venv-peer/bin/pip install impulseest "numpy<2.4" scipy
    python examples/compare/paper_size.py --peer .venv-peer/bin/python
"""

import argparse
import json
import os
import subprocess

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, optimize, signal
from threadpoolctl import threadpool_limits
from timing import machine, peak_megabytes, seconds

import ssmikf

LAGS, ROWS = 125, 500
PEER = """
import json, sys, time
import numpy as np
from impulseest import impulseest
u, y = np.array(json.load(sys.stdin))
start = time.perf_counter()
g = impulseest(u, y, n=int(sys.argv[1]), RegularizationKernel="TC")
print(json.dumps([time.perf_counter() - start, g.ravel().tolist()]))
"""


def simulate(seed, lags=LAGS, rows=ROWS):
    rng = np.random.default_rng(seed)
    k = np.arange(lags)[:, None]
    g = (rng.uniform(0.6, 0.95, 4) ** k * np.cos(rng.uniform(0, 0.6, 4) * k)) @ rng.standard_normal(4)
    u = rng.standard_normal(rows + lags - 1)
    y = signal.fftconvolve(u, g, "valid")
    return u[lags - 1 :], y + y.std() / np.sqrt(10) * rng.standard_normal(rows), g


def ours(u, y, lags=LAGS, **options):
    # Non-windowing with no constant is the model that impulseest fits.
    options = {"kernel": "tc", "noise": "white", "initial": "nw", "trend": "n"} | options
    return ssmikf.FIR(y, u, lags - 1, **options).fit().get_impulse_response(conditional=True).estimate.values[0]


def automatic(u, y):
    res = ssmikf.FIR(y, u).fit()
    res.get_impulse_response()
    return res.impulse_responses(LAGS - 1)


def dense_numpy(u, y):
    """The same fit from the n by n kernel matrix: Z'Z formed once, analytic gradient, one L-BFGS-B descent."""
    phi, y = sliding_window_view(u, LAGS)[:, ::-1].copy(), y[LAGS - 1 :]
    triangle = linalg.qr(np.column_stack([phi, y]), mode="r", check_finite=False)[0][: LAGS + 1]
    r, z, rest = triangle[:-1, :-1].copy(), triangle[:-1, -1], triangle[-1, -1] ** 2
    t = np.arange(LAGS)
    later = np.maximum.outer(t, t)

    def solve(x):
        kernel = np.exp(x[0] - np.exp(x[1]) * t)[later]
        root = linalg.cholesky(np.eye(LAGS) + r @ kernel @ r.T, lower=True, check_finite=False)
        white = linalg.solve_triangular(root, np.column_stack([r, z]), lower=True, check_finite=False)
        return kernel, root, white[:, :-1], white[:, :-1].T @ white[:, -1], rest + white[:, -1] @ white[:, -1]

    def cost(x):
        kernel, root, white, alpha, residual = solve(x)
        slopes = (white.T @ white - len(y) / residual * np.outer(alpha, alpha)) * kernel
        value = len(y) * np.log(residual) + 2 * np.log(np.diag(root)).sum()
        return value, [slopes.sum(), -np.exp(x[1]) * (slopes * later).sum()]

    best = optimize.minimize(cost, [0.0, -2.0], jac=True, method="L-BFGS-B", bounds=[(-20, 20), (-8, 1.5)])
    kernel, _, white, alpha, residual = solve(best.x)
    variances = np.diag(kernel) - ((white @ kernel) ** 2).sum(axis=0)
    return kernel @ alpha, np.sqrt(residual / len(y) * np.maximum(variances, 0))


def tc_by_hand(u, y):
    """A fit that works for TC alone, by using its Markov structure as ssmikf does. It has no scan."""
    phi, y = sliding_window_view(u, LAGS)[:, ::-1].copy(), y[LAGS - 1 :]
    # TC is U diag(d) U' for an upper triangle of ones, so cumulative sums turn it into a ridge.
    summed = np.cumsum(phi, axis=1)
    gram, cross, t = summed.T @ summed, summed.T @ y, np.arange(1, LAGS + 1)

    def solve(x):
        beta = np.exp(x[1])
        d = np.exp(x[0] - beta * t) * np.append(np.full(LAGS - 1, -np.expm1(-beta)), 1)
        root = np.sqrt(d)
        factor = linalg.cho_factor(np.eye(LAGS) + root[:, None] * gram * root, check_finite=False)
        inverse = linalg.cho_solve(factor, np.eye(LAGS), check_finite=False)
        w = inverse @ (root * cross)
        return beta, root, factor, inverse, w, y @ y - w @ (root * cross)

    def cost(x):
        beta, _, factor, inverse, w, residual = solve(x)
        slopes = 1 - np.diag(inverse) - len(y) * w**2 / residual
        moves = beta * (np.append(np.full(LAGS - 1, 1 / np.expm1(beta)), 0) - t)
        return len(y) * np.log(residual) + 2 * np.log(np.diag(factor[0])).sum(), [slopes.sum(), slopes @ moves]

    best = optimize.minimize(cost, [0.0, -2.0], jac=True, method="L-BFGS-B", bounds=[(-20, 20), (-8, 1.5)])
    _, root, _, inverse, w, residual = solve(best.x)
    lift = np.triu(np.ones((LAGS, LAGS))) * root
    return lift @ w, np.sqrt(residual / len(y) * ((lift @ inverse) * lift).sum(axis=1))


def peer(python, u, y):
    data = json.dumps([u.tolist(), y.tolist()])
    done = subprocess.run([python, "-c", PEER, str(LAGS)], input=data, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", help="the Python of an environment that has impulseest")
    parser.add_argument("--systems", type=int, default=9)
    arguments = parser.parse_args()
    # At this size a second thread only slows the NumPy rivals down.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threadpool_limits(1)
    print(machine())
    ours(*simulate(0)[:2]), automatic(*simulate(0)[:2])  # compile
    methods = {
        "ssmikf": lambda u, y: seconds(lambda: ours(u, y), 0.3),
        "ssmikf, constant and transient": lambda u, y: seconds(lambda: ours(u, y, initial="auto", trend="c"), 0.3),
        "ssmikf, all automatic": lambda u, y: seconds(lambda: automatic(u, y), 0.3),
        "dense NumPy": lambda u, y: seconds(lambda: dense_numpy(u, y)[0], 0.3),
        "NumPy written for TC alone": lambda u, y: seconds(lambda: tc_by_hand(u, y)[0], 0.3),
        'engine="statsmodels"': lambda u, y: seconds(lambda: ours(u, y, engine="statsmodels"), 0.3),
    }
    if arguments.peer:
        methods["impulseest"] = lambda u, y: peer(arguments.peer, u, y)
    else:
        print("impulseest is skipped: pass --peer")
    table = np.empty((arguments.systems, len(methods), 2))
    for seed, rows in enumerate(table):
        u, y, g = simulate(seed)
        for row, method in zip(rows, methods.values()):
            time, estimate = method(u, y)
            row[:] = time, np.linalg.norm(estimate - g) / np.linalg.norm(g)
    print(f"\n{f'median of {len(table)} systems':32}{'ms':>9}{'ratio':>9}{'error':>9}")
    for name, (times, errors) in zip(methods, table.transpose(1, 2, 0)):
        ratio = np.median(times / table[:, 0, 0])
        print(f"{name:32}{1e3 * np.median(times):9.2f}{ratio:9.1f}{np.median(errors):9.1%}")

    u, y, g = simulate(0, 200, 10**6)
    yardstick = seconds(lambda: signal.fftconvolve(u, g))[0]
    print(f"\n200 lags, a million rows; one FFT convolution takes {1e3 * yardstick:.0f} ms")
    for noise in "white", 2:
        job = lambda noise=noise: ours(u, y, 200, initial="auto", trend="c", noise=noise)  # noqa: E731
        print(f"noise={noise!r}: {seconds(job)[0] / yardstick:.1f} convolutions, {peak_megabytes(job):.0f} MB")


if __name__ == "__main__":
    main()
