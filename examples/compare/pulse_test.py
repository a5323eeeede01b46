"""One likelihood of a pulse test with a million lags, beside two other linear-time filters."""

import numpy as np
from statsmodels.tsa.statespace.sarimax import SARIMAX
from timing import machine, seconds

import ssmikf

LAGS = 10**6
t = np.arange(LAGS)
y = ssmikf.kernels.DC(alpha=3 / LAGS, delta=1e-3).draw(LAGS)[0] + 0.3 * np.random.default_rng(1).standard_normal(LAGS)
print(machine())

# The rivals get one state and no constant, and so does the first of ours.
models = {trend: ssmikf.FIR(y, 1.0 * (t == 0), LAGS - 1, kernel="dc", noise="white", trend=trend) for trend in "nc"}
plain = SARIMAX(y, order=(1, 0, 0), measurement_error=True)
params = [2.0, 3 / LAGS, 1e-3]
jobs = {
    "ssmikf": lambda: models["n"].loglike(params),
    "ssmikf with a constant": lambda: models["c"].loglike(params),
    "statsmodels": lambda: plain.loglike([0.999, 0.09, 0.002]),
    "ssmikf, a whole fit with bands": lambda: models["c"].fit().get_impulse_response(conditional=True),
}
try:
    import celerite2

    def celerite(times=1.0 * t):
        process = celerite2.GaussianProcess(celerite2.terms.RealTerm(a=1.0, c=1e-3))
        process.compute(times, yerr=0.3, check_sorted=False)
        return process.log_likelihood(y)

    jobs["celerite2"] = celerite
except ImportError:
    print("celerite2 is skipped: it is not installed")

first = None
for name, job in jobs.items():
    job()
    time = seconds(job, 2)[0]
    first = first or time
    print(f"{name:32}{1e3 * time:9.1f} ms{time / first:8.1f}x")
