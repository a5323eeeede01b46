"""How far the engines differ on a fitted model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..engines.choose import ENGINES, engine_class, make_engine
from ..problem.convolutional import Problem
from ..results.base import EngineResults
from ..terms.specification import choice


def cross_check(results: EngineResults, engines: Sequence[str] | None = None) -> pd.DataFrame:
    """Solve a fitted model again with other engines, at the same hyperparameters.

    Parameters
    ----------
    results : FIRResults
    engines : sequence of str, optional
        By default, every other exact engine that suits the model and needs under 1 GB.

    Returns
    -------
    DataFrame
        A row for each engine. ``llf`` is the difference in log-likelihood over its size (in
        standardized units, and at least 1). ``estimate`` and ``sd`` are the largest differences
        in the taps and their conditional sd, over the largest of them.
    """
    if not (isinstance(results, EngineResults) and isinstance(results.estimate.problem, Problem)):
        raise ValueError("only a Gaussian or Student's t FIR of one output has several engines to check")
    estimate = results.estimate
    problem = estimate.problem
    own = estimate.posterior
    if engines is None:
        others = {name: engine_class(name, problem) for name in ENGINES if name != results.engine}
        exact = {name: kind for name, kind in others.items() if kind.direct and not kind.refusal(problem)}
        engines = [name for name, kind in exact.items() if kind.memory(problem) < 2**30]
        if not engines:
            raise ValueError("the model is too large for a second engine; check one with fewer rows or lags")
    rows = {}
    for name in engines:
        other = make_engine(choice(name, ENGINES, "an engine"), problem, estimate.engine.noise_variance).posterior(
            own.z
        )
        means = []
        sds = []
        for taps in map(problem.taps, problem.spec.lags):
            means.append([taps(own.mean), taps(other.mean)])
            sds.append(
                np.sqrt(
                    [
                        each.variance_of(taps) if taps.indices is None else each.variance(taps.indices)
                        for each in (own, other)
                    ]
                )
            )
        gap = abs(other.evaluation.llf - own.evaluation.llf) / max(abs(own.evaluation.llf), 1)
        rows[name] = [gap, *(np.abs(a - b).max() / np.abs(a).max() for a, b in (np.hstack(means), np.hstack(sds)))]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["llf", "estimate", "sd"]).rename_axis("engine")
