"""The iterative engine against the exact one, on each kind of input."""

import argparse

import numpy as np
from signals import INPUTS, long_record
from timing import machine, seconds

import ssmikf


def compare(kind, lags, **options):
    y, u, _ = long_record(kind, lags)
    options = {"kernel": "dc", "noise": "white"} | options

    def fit(engine):
        res = ssmikf.FIR(y, u, lags - 1, engine=engine, **options).fit()
        return res, res.get_impulse_response(conditional=True)

    (time, (ours, bands)), (exact_time, (exact, truth)) = (seconds(lambda e=e: fit(e), 1e-9) for e in ENGINES)
    # Each engine tunes for itself. Only the likelihood is compared at equal hyperparameters.
    gap = np.sqrt((((bands.estimate - truth.estimate) / truth.sd) ** 2).mean().item())
    within = (abs(bands.sd / truth.sd - 1) < 0.1).mean().item()
    error = ours.llf - exact.model.loglike(ours.params)
    return f"| {kind} | {lags} | {gap:.3f} | {within:.0%} | {error:.2f} ± {ours.llf_se:.2f} | {exact_time / time:.1f} |"


ENGINES = "iterative", "information"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lags", type=int, nargs="+", default=[1000, 2000])
    print(machine())
    print(f"| input | lags | estimate, in sd | sd within 10% | llf error ± llf_se | times faster |\n{'|---' * 6}|")
    for lags in parser.parse_args().lags:
        for kind in INPUTS:
            print(compare(kind, lags), flush=True)
