"""How far the engines differ on a fitted model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..engines.base import Posterior
from ..engines.choose import ENGINES, engine_class, make_engine
from ..kalman.compiled import Array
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

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> res = FIR(y, u, 20, kernel="tc", noise="white").fit()
    >>> bool(cross_check(res, ["dense"]).estimate.max() < 1e-8)
    True
    """
    if not (isinstance(results, EngineResults) and isinstance(results.estimate.problem, Problem)):
        raise ValueError("only a Gaussian or Student's t FIR of one output has several engines to check")
    estimate = results.estimate
    problem = estimate.problem
    own = estimate.posterior
    if engines is None:
        others = {name: engine_class(name, problem) for name in ENGINES if name != results.engine}
        exact = {name: kind for name, kind in others.items() if kind.direct and not kind.refusal(problem)}
        exact = {"dense": exact["dense"]} if problem.prior.pooled and "dense" in exact else exact
        engines = [name for name, kind in exact.items() if kind.memory(problem) < 2**30]
        if not engines:
            raise ValueError("the model is too large for a second engine; check one with fewer rows or lags")

    def moments(posterior: Posterior) -> Array:
        """Return the mean and sd of all taps."""
        maps = [problem.taps(name) for name in problem.spec.lags]
        variances = [posterior.variance_of(m) if m.indices is None else posterior.variance(m.indices) for m in maps]
        return np.array([np.hstack([taps(posterior.mean) for taps in maps]), np.sqrt(np.hstack(variances))])

    ours = moments(own)
    rows = {}
    for name in engines:
        engine = make_engine(choice(name, ENGINES, "an engine"), problem, estimate.engine.noise_variance)
        other = engine.posterior(own.z)
        gap = abs(other.evaluation.llf - own.evaluation.llf) / max(abs(own.evaluation.llf), 1)
        rows[name] = [gap, *np.abs(ours - moments(other)).max(axis=1) / np.abs(ours).max(axis=1)]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["llf", "estimate", "sd"]).rename_axis("engine")
