"""Held-out error and time on three public records, beside R's mgcv. It needs Rscript on the path.

Each record is split at random into five folds, the same for both. The error is the root mean square,
or for counts the mean Poisson deviance. The time is the median of one fit and its predictions with
standard errors, and leaves out starting Python or R.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import ssmikf
from ssmikf.terms import Categorical, Lags, Linear, Random, Smooth, Trend

FOLDS = 5
SCRIPT = """
suppressMessages(library(mgcv))
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
%s
out <- data.frame(guess = rep(NA, nrow(d)), seconds = NA)
for (k in c(0, unique(d$fold))) {  # the first fit warms up
    train <- d[d$fold != k, ]
    test <- d[d$fold == k, ]
    start <- Sys.time()
    guess <- predict(%s, test, type = "response", se.fit = TRUE)$fit
    out[d$fold == k, ] <- data.frame(guess, as.numeric(Sys.time() - start, units = "secs"))
}
write.csv(out, commandArgs(TRUE)[2], row.names = FALSE)
"""


def mcycle(folder):
    data = pd.read_csv(folder / "mcycle.csv").rename(columns={"accel": "y"})
    fits = ['gam(y ~ s(times, k = 20, bs = "cr"), data = train, method = "REML")']
    return data, lambda y: ssmikf.Smoother(y, data.times), "", fits


def munich_rent(folder):
    data = pd.read_csv(folder / "munich_rent.csv").rename(columns={"rentsqm": "y"})
    terms = [Smooth(data.area), Smooth(data.yearc), Categorical(data.location), Random(data.district)]
    terms += [Linear(data[name]) for name in ("bath", "kitchen", "cheating")]
    formula = 'y ~ s(area) + s(yearc) + location + bath + kitchen + cheating + s(district, bs = "re")'
    fits = [f"bam({formula}, data = train, discrete = TRUE, drop.unused.levels = FALSE)"]
    return (
        data,
        lambda y: ssmikf.Additive(y, terms),
        "d$district <- factor(d$district); d$location <- factor(d$location)",
        fits,
    )


def chicago_nmmaps(folder):
    whole = pd.read_csv(folder / "chicago_nmmaps.csv", index_col="date", parse_dates=True)
    lagged = {f"pm{k}": whole.pm10.interpolate().shift(k) for k in range(16)}
    data = whole[["death", "time", "temp", "dow"]].rename(columns={"death": "y"}).assign(**lagged).dropna()
    terms = [Lags(whole.pm10.interpolate(), 15), Smooth(data.temp), Trend(), Categorical(data.dow)]
    setup = 'd$pm <- as.matrix(d[paste0("pm", 0:15)]); d$lag <- col(d$pm) - 1'
    formula = 'y ~ s(lag, by = pm) + s(temp) + s(time, k = %d, bs = "cr") + dow'
    fits = [f"bam({formula % k}, poisson, train, discrete = TRUE)" for k in (100, 300)]
    return data, lambda y: ssmikf.Additive(y, terms, "poisson"), setup, fits


def ours(data, model):
    out = pd.DataFrame(np.nan, data.index, ["guess", "seconds"])
    for fold in [0, *range(FOLDS)]:
        held, start = data.fold == fold, time.perf_counter()
        res = model(data.y.mask(held)).fit()
        out.loc[held, "guess"] = res.get_prediction(data[held], signal_only=True, conditional=True).predicted_mean
        out.loc[held, "seconds"] = time.perf_counter() - start
    return out


def theirs(data, setup, fit):
    with tempfile.TemporaryDirectory() as folder:
        script, given, taken = (Path(folder) / name for name in ("fit.R", "in.csv", "out.csv"))
        script.write_text(SCRIPT % (setup, fit))
        data.to_csv(given, index=False)
        subprocess.run(["Rscript", script, given, taken], check=True)
        return pd.read_csv(taken)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not shutil.which("Rscript"):
        print("mgcv is skipped: Rscript is not on the path")
    for record in mcycle, munich_rent, chicago_nmmaps:
        data, model, setup, fits = record(folder)
        data["fold"] = np.random.default_rng(0).permutation(len(data)) % FOLDS
        results = {"ssmikf": ours(data, model)}
        results |= {fit: theirs(data, setup, fit) for fit in fits if shutil.which("Rscript")}
        for name, out in results.items():
            y, guess, seconds = data.y.values, out.guess.values, out.seconds.median()
            error = (
                2 * special.kl_div(y, guess).mean() if record is chicago_nmmaps else np.mean((y - guess) ** 2) ** 0.5
            )
            ratio = seconds / results["ssmikf"].seconds.median()
            print(f"{record.__name__:15} error {error:7.4f} {seconds:7.3f} s {ratio:5.1f}x  {name}", flush=True)


if __name__ == "__main__":
    main()
