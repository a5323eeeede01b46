"""The summary tables."""

import re
import textwrap
from typing import Any

import numpy as np
import xarray as xr
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_2cols, fmt_params

from ..io.markup import TextSummary
from ..kalman.compiled import Array
from ..posterior.checks import Finding
from ..problem.base import BaseProblem
from ..problem.convolutional import Problem
from ..problem.explicit import Latent
from ..selection.setup import Setup
from ..terms.distributed import Lags
from ..terms.timed import Trend
from .questions.inputs import DECISIVE
from .questions.robust import describe


def equation(problem: Problem) -> list[str]:
    """Return the model's equation, a line for each term."""
    spec = problem.spec
    name = problem.records[0].name
    terms = []
    for source, lags in spec.lags.items():
        what = f"(running sum of {source})" if source in spec.integrated else source
        window = ", ".join(map(str, spec.listed[source])) if source in spec.listed else f"{lags[0]}..{lags[-1]}"
        terms.append(f"sum of g(k) {what}(t-k) over k = {window}, g ~ {spec.describe(source)}")
    trend = ["const", "trend t"][: len(spec.polynomial)] + [
        ["level(t)", "smooth(t)"][k - 1] for k in [spec.noise.walk] if k
    ]
    rest = [f"b {label}(t)" for label in problem.records[0].exog] + [f"seasonal({p:g})" for p in spec.noise.seasons]
    times = (
        problem.records[0].labels(np.array(spec.shifts, int) - 1 - int(problem.records[0].epoch)) if spec.shifts else []
    )
    rest += [f"shift at {time}" for time in times] + [f"cycle({2 * np.pi / each:.4g})" for each in spec.cycles]
    tails = f" with t({spec.df:g}) innovations" if spec.df < np.inf else ""
    terms.append(" + ".join([*trend, *rest, f"{spec.noise} noise{tails}"]))
    lines = [f"{name}(t) = {terms[0]}", *(f"{'':{len(name) + 4}}+ {term}" for term in terms[1:])]
    return lines + problem.records[0].notes()


def summarize(
    results: Any, setup: Setup, errors: Array, findings: list[Finding], alpha: float, title: str, tests: bool
) -> Summary:
    """Build the summary of FIR results. With `tests` it has each input's p-value."""
    problem = setup.problem
    first, last = setup.record.labels(setup.rows[[0, -1]] + setup.origin).astype(str)
    right = {"Noise sd": f"{results.scale**0.5:.4g}", "Past input": _past(problem)}
    estimates = [*_rows(results.get_gain(alpha), "gain of "), *_rows(results.get_effects(alpha), "")]
    notes = []
    if len(results.outliers):
        shown = ", ".join(results.outliers[:10].astype(str))
        notes.append(f"Outliers: {shown}{', ...' * (len(results.outliers) > 10)}")
    if setup.selection.tried:
        notes.append(f"Chosen automatically from {len(setup.selection.tried)} candidates; see res.selection.")
    notes += [textwrap.fill(finding.text, 78) for finding in findings]
    if results.llf_se:
        notes.append(f"The log-likelihood has a Monte Carlo error of {results.llf_se:.2g}.")
    left = {"Sample": first, "": f"- {last}", "Rows used": len(errors)}
    return _tables(
        results, alpha, title, left, right, estimates, [*equation(problem), *_left_out(problem), *notes], tests
    )


def summarize_additive(results: Any, problem: Latent, errors: Array, alpha: float, title: str, tests: bool) -> Summary:
    """Build the summary of an additive model."""
    terms = problem.regressors.terms
    left = {"Family": results.model.family, "Terms": len(terms), "Rows used": len(errors)}
    right = {"Noise sd": "" if problem.family else f"{results.scale**0.5:.4g}", "Effective df": f"{results.edf:.1f}"}
    lagged = any(isinstance(term, Lags) for term in terms)
    estimates = _rows(results.get_gain(alpha), "gain of ") if lagged else []
    # Where a random walk starts is no finding.
    starts = {name for term in terms if term.size or term.processes for name in term.effects}
    starts |= {"const"} if any(term.centred or isinstance(term, Trend) and term.processes for term in terms) else set()
    estimates += [row for row in _rows(results.get_effects(alpha), "") if row[0] not in starts]
    name = results.model.endog_names
    notes = []
    if problem.family:
        name = f"{problem.family.link} of the rate of {name}"
    if problem.ridge is not None:
        notes.append("The counts are too few to limit every effect, so the flat effects have a weak prior.")
    parts = ["const"] * problem.regressors.constant + list(map(repr, terms))
    lines = [textwrap.fill(f"{name} = {' + '.join(parts)}", 78), *_left_out(problem), *notes]
    return _tables(results, alpha, title, left, right, estimates, lines, tests)


def _left_out(problem: BaseProblem) -> list[str]:
    return [f"Rows left out for {reason}: {count:,}" for reason, count in problem.left_out.items()]


def _tables(
    results: Any, alpha: float, title: str, left: dict, right: dict, estimates: list, lines: list[str], tests: bool
) -> Summary:
    left = {"Dep. Variable": results.model.endog_names, **left, "Engine": results.engine}
    right = {"Log Likelihood": f"{results.llf:.3f}", "AIC": f"{results.aic:.3f}", "BIC": f"{results.bic:.3f}", **right}
    summary = TextSummary()
    summary.tables.append(_pairs(left, right, title))
    hypers = np.column_stack([results.params, results.bse, results.conf_int(alpha)])
    for rows in filter(None, (estimates, list(zip(results.param_names, hypers)))):
        cells = [[f"{value:.4g}" for value in values] for _, values in rows]
        headers = ["coef", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        summary.tables.append(SimpleTable(cells, headers, [name for name, _ in rows], txt_fmt=fmt_params))
    if tests and results.estimate.tests:
        summary.tables.append(_input_tests(results.estimate.tests))
    if left["Rows used"] >= 10:
        summary.tables.append(_tests(results))
    summary.add_extra_txt(lines + describe(results.estimate.sandwich))
    return summary


def _input_tests(tests: dict[str, Any]) -> SimpleTable:
    cells = [[f"{statistic:.4g}", f"<{DECISIVE:g}" if p < DECISIVE else f"{p:.3g}"] for statistic, p in tests.values()]
    return SimpleTable(cells, ["LR", "p-value"], [f"no effect of {name}" for name in tests], txt_fmt=fmt_params)


def _past(problem: Problem) -> str:
    if problem.spec.initial != "auto":
        return {"nw": "rows left out", "pw": "zero", "est": "own transient"}[problem.spec.initial]
    if any(block.input is None for block in problem.prior.blocks):
        return "tied transient"
    if problem.spec.settling and any(reason.startswith("unknown") for reason in problem.left_out):
        return "rows left out"
    return "given" if all(pad is None for pad in problem.pads[-1].values()) else "at rest"


def _rows(data: xr.Dataset, prefix: str) -> list[tuple[str, Any]]:
    rows = data.to_pandas().iterrows()
    return [
        (f"{prefix}{name}", values)
        for name, values in rows
        if not re.fullmatch(r"(seasonal.*|cycles)\.(cos|sin)\d+", str(name))
    ]


def _pairs(left: dict[str, Any], right: dict[str, Any], title: str | None = None) -> SimpleTable:
    def half(pairs: dict[str, Any], indent: str, title: str | None) -> SimpleTable:
        stubs = [f"{indent}{name}:" if name else "" for name in pairs]
        return SimpleTable([[str(value)] for value in pairs.values()], None, stubs, title, txt_fmt=fmt_2cols)

    table = half(left, "", title)
    table.extend_right(half(right, "  ", None))
    return table


def _tests(results: Any) -> SimpleTable:
    serial = results.test_serial_correlation()[0]
    normality = results.test_normality()[0]
    variance = results.test_heteroskedasticity()[0]
    left = {
        f"Ljung-Box (L{serial.shape[1]})": serial[0, -1],
        "Prob(Q)": serial[1, -1],
        "Variance ratio (H)": variance[0],
        "Prob(H)": variance[1],
    }
    right = dict(zip(["Jarque-Bera (JB)", "Prob(JB)", "Skew", "Kurtosis"], normality))
    return _pairs({k: f"{v:.2f}" for k, v in left.items()}, {k: f"{v:.2f}" for k, v in right.items()})
