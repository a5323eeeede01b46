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
from ..io.plots import Step, step_of
from ..kalman.compiled import Array
from ..posterior.checks import Finding
from ..posterior.responses import Response
from ..problem.base import BaseProblem
from ..problem.convolutional import Problem
from ..problem.explicit.latent import Latent
from ..selection.setup import Setup
from ..terms.distributed import Lags
from ..terms.timed import Trend
from .plant.validation import unstable
from .questions.inputs import DECISIVE
from .questions.robust import describe

_NARROW = {"colwidths": None, "colsep": "  ", "data_fmts": ["%s"], "header_fmt": "%s", "empty_cell": ""}
_FEW = 6  # hyperparameters, which a short summary lists

Row = tuple[str, list[str]]  # a label and its cells


def equation(problem: Problem) -> list[str]:
    """Return the model's equation, a line for each term."""
    spec = problem.spec
    name = problem.records[0].name
    terms = []
    for source, lags in spec.lags.items():
        what = f"(running sum of {source})" if source in spec.integrated else source
        window = ", ".join(map(str, spec.listed[source])) if source in spec.listed else f"{lags[0]}..{lags[-1]}"
        taps = "b" if spec.own else "g"
        if source == spec.own:
            taps = "a"
            what = name
            window = f"1..{lags.stop}"
        terms.append(f"sum of {taps}(k) {what}(t-k) over k = {window}, {taps} ~ {spec.describe(source)}")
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
    results: Any, setup: Setup, started: bool, findings: list[Finding], alpha: float, title: str, tests: bool
) -> Summary:
    """Build the summary of FIR results. With `tests` it has each input's p-value.

    `started` says whether the record's initial state was estimated.
    """
    problem = setup.problem
    first, last = setup.record.labels(setup.rows[[0, -1]] + setup.origin).astype(str)
    rows = len(setup.rows) if setup.origin else len(problem.design.rows)
    left = {"Sample": first, "": f"- {last}", "Rows used": rows, "Past input": _past(problem, started)}
    compared = results.compare(horizon=1 if unstable(results.estimate) else None, alpha=None)
    right = {_fit_name(compared).capitalize(): f"{float(compared.fit):.1f}%", "Noise sd": f"{results.scale**0.5:.4g}"}
    step = step_of(setup.record.timeline)
    found = results.estimate.tests if tests else {}
    responses = results.estimate.responses(conditional=True)
    gains = _gain_rows(results.get_gain(alpha), responses, found, step, "")
    estimates = [*gains, *_reverberation_rows(results, alpha, ""), *_rows(results.get_effects(alpha), "")]
    notes = [*equation(problem), *_left_out(problem)]
    if len(results.outliers):
        shown = ", ".join(results.outliers[:10].astype(str))
        notes.append(f"Outliers: {shown}{', ...' * (len(results.outliers) > 10)}")
    if setup.selection.tried:
        notes.append(f"Chosen automatically from {len(setup.selection.tried)} candidates; see res.selection.")
    notes += [textwrap.fill(finding.text, 78) for finding in findings]
    if results.llf_se:
        notes.append(f"The log-likelihood has a Monte Carlo error of {results.llf_se:.2g}.")
    return _tables(results, alpha, title, left, right, estimates, notes, tests)


def summarize_outputs(
    results: Any,
    fits: xr.Dataset,
    responses: dict[str, dict[str, Response]],
    step: Step,
    alpha: float,
    tests: bool,
    notes: list[str],
) -> Summary:
    """Build the short summary of several outputs, given their comparison with the data and each one's `responses`."""
    gains = results.get_gain(alpha)
    fitted = []
    estimates = []
    pvalues: dict[str, Any] = {}
    for name, own in responses.items():
        found = results.channels[name].estimate.tests if tests else {}
        pvalues |= {f"{source} on {name}": test for source, test in found.items()}
        estimates += _gain_rows(gains.sel(output=name), own, found, step, f" on {name}")
        estimates += (
            [] if results.model.correlated else _reverberation_rows(results.channels[name], alpha, f" on {name}")
        )
        part = fits.sel(output=name)
        fitted.append([f"{float(part.fit):.1f}%", f"{float(part.error.std()):.4g}", str(int(part.error.count()))])
    summary = TextSummary()
    summary.tables.append(_estimates(estimates, alpha, "FIR Results"))
    summary.tables += [_input_tests(pvalues)] if pvalues else []
    summary.tables.append(_table(fitted, [_fit_name(fits), "sd of its error", "rows"], list(responses)))
    if 0 < len(results.params) <= _FEW:
        values = map(_figures, np.column_stack([results.params, results.bse]))
        summary.tables.append(_estimates(list(zip(results.params.index, values)), alpha))
    lines = []
    for res in results.channels.values():
        lines += [f"{res.model.endog_names} has the family {res.model.family}"] if res.setup.family else []
        lines += [] if res.setup.family else equation(res.setup.problem)
    lines += [textwrap.fill(f"{row.output}: {row.text}", 78) for row in results.checks.itertuples()]
    lines += describe(next(iter(results.channels.values())).estimate.sandwich)
    summary.add_extra_txt([*lines, *notes, "summary(full=True) gives each output's own tables."])
    return summary


def _fit_name(compared: xr.Dataset) -> str:
    return "simulation fit" if compared.horizon == np.inf else "one-step fit"


def _gain_rows(gains: xr.Dataset, responses: dict[str, Response], tests: dict, step: Step, suffix: str) -> list[Row]:
    """Return each input's gain and, unless it may have no effect, the course of its step response."""
    rows = []
    for (label, cells), (name, response) in zip(_rows(gains, "gain of "), responses.items()):
        doubtful = cells[0] == "nan" or (name in tests and not tests[name].pvalue < gains.alpha)
        rows.append((label + suffix, cells + ([] if doubtful else [step.spoken(lag) for lag in _course(response)])))
    return rows


def _reverberation_rows(results: Any, alpha: float, suffix: str) -> list[Row]:
    """Return the reverberation time of each response that is as long and rough as a room's."""
    spec = results.setup.problem.spec
    if not spec.reverberates():
        return []
    times = results.get_reverberation(alpha=alpha).sel(input=list(filter(spec.reverberates, spec.inputs)))
    return [(f"{label}{suffix} ({times.units})", cells) for label, cells in _rows(times, "reverberation of ")]


def _course(response: Response) -> list[int]:
    """Return the lags at which the step response reaches 5% and 63% of its largest size, and stays within 5%."""
    if response.integrates or response.lags.start < 0:
        return []
    steps = response.estimate(response.support).cumsum()
    peak = np.abs(steps).max()
    if not peak:
        return []
    unsettled = np.flatnonzero(np.abs(steps - steps[-1]) > 0.05 * peak)
    reached = [int(np.argmax(np.abs(steps) >= share * peak)) for share in (0.05, 1 - np.exp(-1))]
    return [*reached, int(unsettled.max(initial=-1)) + 1]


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
    left = {"Dep. Variable": results.model.endog_names, **left}
    right = {**right, "Log Likelihood": f"{results.llf:.3f}", "AIC": f"{results.aic:.3f}", "BIC": f"{results.bic:.3f}"}
    left["Engine"] = results.engine
    right |= {"": ""} if len(right) < len(left) else {}
    summary = TextSummary()
    summary.tables += [_estimates(estimates, alpha, title)] if estimates else []
    if tests and results.estimate.tests:
        summary.tables.append(_input_tests(results.estimate.tests))
    summary.tables.append(_pairs(left, right, None if summary.tables else title))
    summary.add_extra_txt(lines + describe(results.estimate.sandwich))
    return summary


def with_details(summary: Summary, results: Any, alpha: float, full: bool) -> Summary:
    """Add the hyperparameters and the residual tests: all of them, or what leaves the summary short."""
    notes = []
    count = len(results.param_names)
    if count > _FEW and not full:
        notes.append(f"summary(full=True) lists the {count} hyperparameters.")
    elif count:
        values = np.column_stack([results.params, results.bse, results.conf_int(alpha)])
        summary.tables.append(_estimates(list(zip(results.param_names, map(_figures, values))), alpha))
    if results.nobs_effective >= 10:
        left, right = _residual_tests(results)
        if full:
            summary.tables.append(_pairs(left, right))
        else:
            chances = f"{left['Prob(Q)']} uncorrelated, {left['Prob(H)']} steady, {right['Prob(JB)']} normal"
            notes.insert(0, f"P-values of the residuals: {chances}.")
    summary.add_extra_txt([summary.extra_txt, *notes])
    return summary


def _table(cells: list[list[str]], headers: list[str], stubs: list[str], title: str | None = None) -> SimpleTable:
    return SimpleTable(cells, headers, stubs, title, txt_fmt=fmt_params | _NARROW)


def _figures(values: Array) -> list[str]:
    return [f"{value:.4g}" for value in values]


def _estimates(rows: list[Row], alpha: float, title: str | None = None) -> SimpleTable:
    width = max(len(cells) for _, cells in rows)
    headers = ["coef", "std err", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", "starts", "63% by", "settles"][:width]
    cells = [cells + [""] * (width - len(cells)) for _, cells in rows]
    return _table(cells, headers, [name for name, _ in rows], title)


def _input_tests(tests: dict[str, Any]) -> SimpleTable:
    cells = [[f"{statistic:.4g}", f"<{DECISIVE:g}" if p < DECISIVE else f"{p:.3g}"] for statistic, p in tests.values()]
    return _table(cells, ["LR", "p-value"], [f"no effect of {name}" for name in tests])


def _past(problem: Problem, started: bool) -> str:
    if started:
        return "estimated"
    if problem.spec.initial != "auto":
        return {"nw": "rows left out", "pw": "zero", "est": "own transient"}[problem.spec.initial]
    if any(block.input is None for block in problem.prior.blocks):
        return "tied transient"
    if problem.spec.settling and any(reason.startswith("unknown") for reason in problem.left_out):
        return "rows left out"
    return "given" if all(pad is None for pad in problem.pads[-1].values()) else "at rest"


def _rows(data: xr.Dataset, prefix: str) -> list[Row]:
    names = data.indexes[data.sd.dims[0]]
    values = np.transpose([data[each].values for each in ("estimate", "sd", "lower", "upper")])
    return [
        (f"{prefix}{name}", _figures(own))
        for name, own in zip(names, values)
        if prefix or not re.fullmatch(r"(seasonal.*|cycles)\.(cos|sin)\d+", str(name))
    ]


def _pairs(left: dict[str, Any], right: dict[str, Any], title: str | None = None) -> SimpleTable:
    def half(pairs: dict[str, Any], indent: str, title: str | None) -> SimpleTable:
        stubs = [f"{indent}{name}:" if name else "" for name in pairs]
        return SimpleTable([[str(value)] for value in pairs.values()], None, stubs, title, txt_fmt=fmt_2cols)

    table = half(left, "", title)
    table.extend_right(half(right, "  ", None))
    return table


def _residual_tests(results: Any) -> tuple[dict[str, str], dict[str, str]]:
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
    return {k: f"{v:.2f}" for k, v in left.items()}, {k: f"{v:.2f}" for k, v in right.items()}
