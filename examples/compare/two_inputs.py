"""The default beside N4SID and MNE on two-input systems with delays, an offset, AR(1) inputs and noise, and gaps.

The rivals get centred data with the gaps interpolated, and the order or ridge that is best for each
system, chosen knowing the truth. Needs nfoursid and mne.
"""

import mne
import numpy as np
import pandas as pd
from defaults import coloured, low_order
from mne.decoding import TimeDelayingRidge
from nfoursid.nfoursid import NFourSID
from scipy import signal
from threadpoolctl import threadpool_limits

import ssmikf

ROWS, LAGS, SYSTEMS = 1000, 80, 30


def n4sid(y, u):
    table = pd.DataFrame(np.column_stack([u, y]), columns=["a", "b", "y"])
    method = NFourSID(table, ["y"], ["a", "b"], num_block_rows=30)
    method.subspace_identification()
    for order in range(2, 27):
        system = method.system_identification(rank=order)[0]
        states, taps = system.b, [system.d[0]]
        for _ in range(LAGS - 1):
            taps.append((system.c @ states)[0])
            states = system.a @ states
        yield np.transpose(taps)


def ridge(y, u):
    for penalty in "ridge", "laplacian":
        for alpha in np.logspace(0, 5, 16):
            yield TimeDelayingRidge(0, LAGS - 1, 1.0, alpha, [penalty, "ridge"]).fit(u, y[:, None]).coef_[0]


def errors(number):
    rng = np.random.default_rng([7, number])
    g = np.array([low_order(rng), low_order(rng)])
    u = np.column_stack([coloured(rng, ROWS + 199, 0.7) for _ in g])
    y = sum(signal.fftconvolve(column, taps, "valid") for column, taps in zip(u.T, g))
    y, u, g = 5 + y + y.std() / 10**0.5 * coloured(rng, ROWS, 0.7), u[199:], g[:, :LAGS]
    y[rng.random(ROWS) < 0.02] = np.nan
    res = ssmikf.FIR(y, u).fit()
    filled = pd.Series(y - np.nanmean(y)).interpolate(limit_direction="both").to_numpy(), u - u.mean(axis=0)
    guesses = [[res.impulse_responses(LAGS - 1, k) for k in (0, 1)]], n4sid(*filled), ridge(*filled)
    return [min(np.linalg.norm(guess - g) for guess in each) / np.linalg.norm(g) for each in guesses]


mne.set_log_level("ERROR")
threadpool_limits(1)
means = np.mean([errors(number) for number in range(SYSTEMS)], axis=0)
for name, error in zip(["ssmikf", "N4SID, best order", "MNE, best ridge"], means):
    print(f"{name:20} mean error {error:6.1%}; ssmikf's is {1 - means[0] / error:4.0%} lower")
