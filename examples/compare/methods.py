"""Who races. To add a method, write a function of a case (see problems.py) under `@method`.

It returns an `Answer`. A method that cannot tune itself returns a list, one for each setting. The best
is then picked knowing the truth, and only one setting's time is counted.
"""

import subprocess
import tempfile
from collections import namedtuple
from functools import partial
from pathlib import Path

import baselines
import numpy as np
from scipy import fft

Answer = namedtuple("Answer", "estimate sd seconds", defaults=(None, None))
Method = namedtuple("Method", "name kind needs suits run")
METHODS = []


def method(name, kind, needs="ssmikf", suits=lambda case: True):
    """Enter a function. `needs` is a module or a program, and `suits` says which cases it can take."""

    def enter(run):
        METHODS.append(Method(name, kind, needs, suits, run))
        return run

    return enter


def up_to(lags, single=False, rows=10**5):
    return lambda case: case.lags <= lags and len(case.y) <= rows and not (single and case.u.shape[1] > 1)


def centred(case):
    """Return y with gaps interpolated, and u, both less their means."""
    seen = np.flatnonzero(~np.isnan(case.y))
    return np.interp(np.arange(len(case.y)), seen, case.y[seen] - case.y[seen].mean()), case.u - case.u.mean(axis=0)


def ridges(case):
    return len(case.y) * case.u.var() * (np.logspace(-3, 2, 11) if case.lags < 5000 else np.array([0.03, 0.3]))


# Responses


@method("ssmikf", "response", suits=lambda case: case.options)
def told(case, **more):
    from ssmikf import FIR

    band = FIR(case.y, case.u, case.lags - 1, **case.options, **more).fit().get_impulse_response(conditional=True)
    return Answer(band.estimate.values, band.sd.values)


@method("ssmikf, no settings", "response", suits=up_to(10**4))
def automatic(case):
    from ssmikf import FIR

    band = FIR(case.y, case.u).fit().get_impulse_response().reindex(lag=range(case.lags)).fillna(0)
    return Answer(band.estimate.values, band.sd.values)


def plain_tc(case):
    return case.options.get("kernel") == "tc"


method('ssmikf, engine="statsmodels"', "response", suits=lambda case: plain_tc(case) and len(case.y) < 1000)(
    partial(told, engine="statsmodels")
)
for label, fit in ("dense NumPy", baselines.dense_numpy), ("NumPy for TC alone", baselines.tc_by_hand):
    method(label, "response", "scipy", plain_tc)(lambda case, fit=fit: Answer(*fit(case.u[:, 0], case.y, case.lags)))


@method("impulseest", "response", "impulseest", up_to(200, single=True))
def impulseest(case):
    from impulseest import impulseest

    return Answer(impulseest(case.u[:, 0], case.y, n=case.lags, RegularizationKernel="TC").T)


@method("ARDL", "response", "statsmodels", up_to(1000))
def ardl(case):
    from statsmodels.tsa.ardl import ARDL

    res = ARDL(centred(case)[0], 0, case.u, case.lags - 1).fit()
    return Answer(res.params[1:].reshape(-1, case.lags), res.bse[1:].reshape(-1, case.lags))


@method("SARIMAX", "response", "statsmodels", up_to(200))
def sarimax(case):
    """Feasible GLS, which its docs offer for many regressors. The noise is AR(1)."""
    from statsmodels.tsa.arima.estimators.gls import gls
    from statsmodels.tsa.tsatools import lagmat

    lagged = np.hstack([lagmat(column, case.lags - 1, "both", "in") for column in case.u.T])
    params = gls(centred(case)[0][case.lags - 1 :], lagged, (1, 0, 0), arma_estimator="burg")[0]
    return Answer(np.reshape(params.exog_params[1:], (-1, case.lags)))


@method("MNE", "response", "mne", up_to(10**4, rows=10**6))
def mne_ridge(case):
    import mne
    from mne.decoding import TimeDelayingRidge

    mne.set_log_level("ERROR")
    (y, u), penalties = centred(case), ["laplacian", "ridge"][: 1 + (case.lags < 5000)]
    models = [TimeDelayingRidge(0, case.lags - 1, 1.0, a, [p, "ridge"]) for p in penalties for a in ridges(case)]
    return [Answer(model.fit(u, y[:, None]).coef_[0]) for model in models]


@method("mTRFpy", "response", "mtrf", up_to(1000))
def mtrf(case):
    from mtrf.model import TRF

    (y, u), answers = centred(case), []
    for penalty in "ridge", "tikhonov":
        for alpha in ridges(case):
            model = TRF(method=penalty)
            model.train(u, y[:, None], 1, 0, case.lags - 1, float(alpha), verbose=False)
            answers.append(Answer(model.weights[:, :, 0]))
    return answers


@method("python-control", "response", "control", up_to(1000))
def markov(case):
    import control

    y, u = centred(case)
    return Answer(control.markov(y[None], u.T, case.lags, truncate=True).reshape(-1, case.lags))


@method("N4SID", "response", "nfoursid", up_to(200))
def n4sid(case):
    import time

    import pandas as pd
    from nfoursid.nfoursid import NFourSID

    start, table = time.perf_counter(), pd.DataFrame(np.column_stack(centred(case))).rename(columns=str)
    model, answers = NFourSID(table, ["0"], list(table.columns[1:]), num_block_rows=30), []
    model.subspace_identification()
    shared = time.perf_counter() - start  # every order needs it
    for order in range(2, 27):
        system = model.system_identification(rank=order)[0]
        states, taps = system.b, [system.d[0]]
        for _ in range(case.lags - 1):
            taps.append((system.c @ states)[0])
            states = system.a @ states
        answers.append(Answer(np.transpose(taps), seconds=shared))
    return answers


@method("spectral division", "response", "scipy", up_to(np.inf, True, np.inf))
def division(case):
    (y, u), size = centred(case), fft.next_fast_len(len(case.y) + case.lags, real=True)

    def divide(ridge):
        source = fft.rfft(u[:, 0], size)
        power = np.abs(source) ** 2
        return fft.irfft(fft.rfft(y, size) * source.conj() / (power + ridge * power.mean()), size)[None, : case.lags]

    return [Answer(divide(ridge)) for ridge in np.logspace(-7, 0, 15 if case.lags < 10**6 else 8)]


# Records


@method("ssmikf, no settings", "record")
def simulated(case):
    from ssmikf import FIR

    res = FIR(case.y, case.u).fit()
    rows = case.u.index.get_indexer(case.held) - case.u.index.get_loc(case.y.index[0])
    guess = res.get_prediction(rows[0], rows[-1])
    return Answer(guess.predicted_mean.values[rows - rows[0]], guess.se_mean.values[rows - rows[0]])


def by_bic(case, autoregressive):
    rows, y = case.u.index.get_indexer(case.held), case.y.reindex(case.u.index).values
    return Answer(baselines.least_squares(y, case.u.values, rows[0], autoregressive)[rows - rows[0]])


method("ARX", "record", "scipy", lambda case: case.name != "groundwater")(partial(by_bic, autoregressive=True))
method("least-squares FIR", "record", "scipy")(partial(by_bic, autoregressive=False))


def pastas(case, noise):
    import pastas

    pastas.set_log_level("ERROR")
    model = pastas.Model(case.y)
    pastas.RechargeModel(model, case.u.rain, case.u.evap, pastas.Gamma(), name="recharge")
    if noise:
        pastas.ArNoiseModel(model)
    model.solve(report=False)
    return Answer(model.simulate(tmax=case.held[-1])[case.held].values)


for label, noise in ("Pastas", False), ("Pastas, AR noise", True):
    method(label, "record", "pastas", lambda case: case.name == "groundwater")(partial(pastas, noise=noise))


# Curves


def smoother(case, adaptive=False):
    from ssmikf import Smoother

    curve = Smoother(case.y, adaptive=adaptive).fit().get_curve()
    return Answer(curve.estimate.values, curve.sd.values)


method("ssmikf", "curve")(smoother)
method("ssmikf, adaptive", "curve", suits=lambda case: case.rough)(partial(smoother, adaptive=True))


@method("UnobservedComponents", "curve", "statsmodels", lambda case: len(case.y) <= 10**6)
def structural(case):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    level = UnobservedComponents(case.y, "smooth trend").fit(disp=False).level
    return Answer(level.smoothed, np.abs(level.smoothed_cov) ** 0.5)


@method("whittaker-eilers", "curve", "whittaker_eilers", lambda case: len(case.y) <= 10**6)
def whittaker(case):
    from whittaker_eilers import WhittakerSmoother

    choices = WhittakerSmoother(1.0, 2, len(case.y)).smooth_optimal(case.y, break_serial_correlation=False)
    return Answer(np.array(choices.get_optimal().get_smoothed()))


# Tables


@method("ssmikf", "table")
def additive(case):
    from ssmikf import Additive, Smoother
    from ssmikf.terms import Categorical, Lags, Linear, Random, Smooth, Trend

    data = case.data
    if case.name == "mcycle":
        model = Smoother(data.y, data.times)
    elif case.name == "munich_rent":
        terms = [Smooth(data.area), Smooth(data.yearc), Categorical(data.location), Random(data.district)]
        model = Additive(data.y, terms + [Linear(data[name]) for name in ("bath", "kitchen", "cheating")])
    else:
        history = data.pm15.set_axis(data.index - 15).combine_first(data.pm0).rename("pm0")
        model = Additive(data.y, [Lags(history, 15), Smooth(data.temp), Trend(), Categorical(data.dow)], "poisson")
    return Answer(model.fit().get_prediction(data[case.held], signal_only=True, conditional=True).predicted_mean.values)


R_SCRIPT = """
suppressMessages(library(mgcv))
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
for (name in intersect(names(d), c("district", "location"))) d[[name]] <- factor(d[[name]])
if ("pm0" %%in%% names(d)) { d$pm <- as.matrix(d[paste0("pm", 0:15)]); d$lag <- col(d$pm) - 1 }
train <- d[!is.na(d$y), ]
for (warmed in 1:3) {
    start <- Sys.time()
    guess <- predict(%s, d[is.na(d$y), ], type = "response", se.fit = TRUE)$fit
    seconds <- as.numeric(Sys.time() - start, units = "secs")
}
cat(format(c(seconds, guess), digits = 12))
"""
R_FITS = {
    "mcycle": 'gam(y ~ s(times, k = 20, bs = "cr"), data = train, method = "REML")',
    "munich_rent": 'bam(y ~ s(area) + s(yearc) + location + bath + kitchen + cheating + s(district, bs = "re"), '
    "data = train, discrete = TRUE, drop.unused.levels = FALSE)",
    "chicago_nmmaps": 'bam(y ~ s(lag, by = pm) + s(temp) + s(time, k = KNOTS, bs = "cr") + dow, poisson, train, '
    "discrete = TRUE)",
}


def mgcv(case, knots):
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder) / "fit.R", Path(folder) / "data.csv"
        script.write_text(R_SCRIPT % R_FITS[case.name].replace("KNOTS", str(knots)))
        case.data.to_csv(table, index=False)
        printed = subprocess.run(["Rscript", script, table], check=True, capture_output=True, text=True).stdout
    seconds, *guess = map(float, printed.split())
    return Answer(np.array(guess), seconds=seconds)


method("mgcv", "table", "Rscript")(partial(mgcv, knots=300))
method("mgcv, 100 knots", "table", "Rscript", lambda case: "dow" in case.data)(partial(mgcv, knots=100))


# Single passes. Each builds its model once, and keeps it on the case.


def kept(case, build):
    if not hasattr(case, "model"):
        case.model = build()
    return case.model


@method("ssmikf", "likelihood")
def likelihood(case):
    from ssmikf import FIR

    rows = len(case.y)
    model = kept(case, lambda: FIR(case.y, np.eye(1, rows)[0], rows - 1, kernel="dc", noise="white", trend="n"))
    return Answer(model.loglike([2.0, 3e-6, 1e-3]))


@method("celerite2", "likelihood", "celerite2")
def celerite(case):
    import celerite2

    process = celerite2.GaussianProcess(celerite2.terms.RealTerm(a=1.0, c=1e-3))
    process.compute(kept(case, lambda: np.arange(len(case.y), dtype=float)), yerr=0.3, check_sorted=False)
    return Answer(process.log_likelihood(case.y))


@method("SARIMAX", "likelihood", "statsmodels")
def sarimax_likelihood(case):
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    model = kept(case, lambda: SARIMAX(case.y, order=(1, 0, 0), measurement_error=True))
    return Answer(model.loglike([0.999, 0.09, 0.002]))


@method("ssmikf", "draw")
def draws(case):
    import time

    from ssmikf import Smoother

    res, start = kept(case, lambda: Smoother(case.y, smoothing=1e6).fit()), time.perf_counter()
    return Answer(res.sample(20, 1, warmup=0).curve.shape, seconds=(time.perf_counter() - start) / 20)


@method("statsmodels", "draw", "statsmodels")
def simulation_smoother(case):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    def build():
        model = UnobservedComponents(case.y, "smooth trend")
        model.update([1.0, 1e-6])
        return model.simulation_smoother(simulation_output=1)

    return Answer(kept(case, build).simulate())
