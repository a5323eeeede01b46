"""The size and power of `test_input` after a default fit, beside the F test of an ARDL with 12 lags."""

import argparse
import warnings

import numpy as np
from scipy import signal
from signals import coloured
from statsmodels.tsa.ardl import ARDL

import ssmikf

ROWS = 300
LAGS = np.arange(60)


def walk(rng):
    return rng.standard_normal(ROWS).cumsum()


def smooth(rng):
    return coloured(rng, ROWS, 0.7)


def white(rng):
    return rng.standard_normal(ROWS)


# The input, the noise and the response.
NO_EFFECT = {
    "white noise": (smooth, white, 0 * LAGS),
    "AR(0.9) noise": (smooth, lambda rng: coloured(rng, ROWS, 0.9), 0 * LAGS),
    "drifting noise": (smooth, lambda rng: white(rng) + 0.2 * walk(rng), 0 * LAGS),
    "unrelated random walks": (walk, walk, 0 * LAGS),
}
EFFECT = {
    "0.14 x 0.5^k, white input": (white, white, 0.14 * 0.5**LAGS),
    "0.04 x 0.85^k": (smooth, white, 0.04 * 0.85**LAGS),
    "0.1 x 0.7^k from lag 3": (smooth, white, 0.1 * 0.7 ** (LAGS - 3) * (LAGS >= 3)),
    "0.1 x 0.7^k, AR(0.9) noise": (smooth, lambda rng: coloured(rng, ROWS, 0.9), 0.1 * 0.7**LAGS),
}


def pvalues(rng, make_input, make_noise, response):
    u = make_input(rng)
    y = signal.lfilter(response, 1, u) + make_noise(rng)
    ardl = ARDL(y, 12, u[:, None], 12).fit()
    restrictions = np.eye(len(ardl.params))[-13:]
    return ssmikf.FIR(y, u).fit().test_input("u").pvalue, ardl.f_test(restrictions).pvalue


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="", help="run only the cases whose names have this text")
    parser.add_argument("--records", type=int, default=500, help="without an effect; a fifth as many with one")
    parser.add_argument("--seed", type=int, default=100_000, help="of the first record")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'rejections at 5%':30} {'records':>7} {'test_input':>11} {'ARDL':>7}")
    for number, (name, case) in enumerate((NO_EFFECT | EFFECT).items()):
        if asked.case not in name:
            continue
        count = asked.records if name in NO_EFFECT else asked.records // 5
        found = [pvalues(np.random.default_rng([asked.seed + seed, number]), *case) for seed in range(count)]
        ours, theirs = np.mean(np.array(found) < 0.05, axis=0)
        print(f"{name:30} {count:7} {ours:11.1%} {theirs:7.1%}", flush=True)
