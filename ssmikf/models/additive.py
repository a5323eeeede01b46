"""The additive model."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.conventions import Conventions, refuse_unknown
from ..data.frame import Frame, same_series
from ..data.values.columns import count_columns
from ..engines.base import Posterior
from ..engines.explicit.laplace import solver
from ..kalman.compiled import Array, seeded
from ..optimize.adaptive import Adapted, adapt, with_profile
from ..optimize.ascent import Optimum
from ..optimize.search import Search
from ..problem.explicit.latent import OUTCOME, SIZE, Latent, coded_columns, outcome_name, pose
from ..problem.explicit.regressors import RECORD
from ..results.additive import AdditiveResults
from ..results.refusals import refusing
from ..results.terms import AdditiveEstimate
from ..selection.forms.explicit import with_lags_chosen
from ..terms.distributed import Lags
from ..terms.families import FAMILIES, size_of
from ..terms.regimes import by_level
from ..terms.specification import choice
from ..terms.term import Term
from .base import EngineModel

_PROFILES = 8  # draws of an adaptive variance that the bands allow for


@refusing("the states depend on the rows, and are built by the engine", "ssm")
@refusing("make a new model from the new series", "clone")
class Additive(EngineModel):
    """A sum of terms: lagged inputs, smooth functions, trends, random effects and plain regressors.

    Parameters
    ----------
    endog : array_like or Series
        The outcome. Rows with a missing value, here or in a term, are skipped.
    terms : list of terms
        From `ssmikf.terms`. Series are matched with `endog` by label, and arrays by position.
    family : {"gaussian", "poisson", "binomial", "negbin", "gamma"}
        The link is the identity, the logarithm, or for "binomial" the logit.
    time : array_like or Series, optional
        When each row was observed, for terms along time. By default its label, or else its number.
    weights, exposure, trials : array_like, Series or number, optional
        The relative precision of a Gaussian row; what multiplies the mean of a "poisson", "negbin" or
        "gamma" one; the trials of a "binomial" one.
    constant : bool
        Whether to include one.
    missing : float, list of float, "none" or dict, optional
        As for `FIR`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, z = rng.uniform(0, 6, (2, 500))
    >>> y = rng.poisson(np.exp(np.sin(x) + 0.2 * z))
    >>> res = Additive(y, [Smooth(x, name="x"), Linear(z, name="z")], "poisson").fit()
    >>> round(res.get_term("z").estimate.item(), 1)
    0.2
    """

    _clock = "time"  # the name of the times, if they have none
    _results_class: type[AdditiveResults] = AdditiveResults

    def __init__(
        self,
        endog: Any,
        terms: Sequence[Term],
        family: str = "gaussian",
        *,
        time: Any = None,
        weights: Any = None,
        exposure: Any = None,
        trials: Any = None,
        constant: bool = True,
        missing: Any = None,
    ) -> None:
        self.family = choice(family, ("gaussian", *FAMILIES), "family")
        self._terms = list(terms)
        if stray := [term for term in self._terms if not isinstance(term, Term)]:
            raise TypeError(
                f"terms come from ssmikf.terms, such as Linear(x) or Smooth(x), not {type(stray[0]).__name__}"
            )
        self._terms = by_level(self._terms)
        if not (self._terms or constant):
            raise ValueError("the model has no terms and no constant")
        if count_columns(endog) != 1:
            raise ValueError(f"endog must be one series, but has {count_columns(endog)} columns")
        columns = {OUTCOME: endog} | _columns(self._terms)
        clock = None if time is None else str(getattr(time, "name", None) or self._clock)
        if clock is not None and not same_series(columns.setdefault(clock, time), time):
            raise ValueError(f"time is named {clock!r}, and so is a different column; rename one")
        size = size_of(FAMILIES.get(family), weights=weights, exposure=exposure, trials=trials)
        frame = Frame.of(columns, clock).updated(SIZE, size)
        conventions = Conventions.parse(missing)
        names = coded_columns(frame, self._terms)
        refuse_unknown("missing", conventions.codes, list(names.values()))
        self._hold(frame.without_codes(conventions, names), bool(constant))

    def _hold(self, frame: Frame, constant: bool, adapted: dict[str, Any] | None = None) -> None:
        """Pose the problem, and make the automatic choices. `adapted` spares the estimate of an adaptive variance."""
        name = outcome_name(frame)
        family = FAMILIES.get(self.family)
        problem = pose(frame, name, self._terms, family, constant)
        if any(isinstance(term, Lags) and term.automatic for term in self._terms):
            self._terms = with_lags_chosen(problem, self._terms)
            problem = pose(frame, name, self._terms, family, constant)
        self.adapted = Adapted.of(problem, **adapted) if adapted else _adapted(problem)
        self.problem = self.adapted.problem if self.adapted else problem
        super().__init__(frame.numbers(OUTCOME), name)

    def _state(self) -> dict[str, Any]:
        return {
            "model": "Additive",
            "frame": self.problem.frame,
            "terms": self._terms,
            "family": self.family,
            "constant": self.problem.regressors.constant,
            "adapted": self.adapted.state() if self.adapted else False,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.family = state["family"]
        self._terms = state["terms"]
        self._hold(state["frame"], state["constant"], state.get("adapted"))

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> AdditiveResults:
        model = object.__new__(cls)
        model._restore(state)
        results = model._reopened(state)
        applied = state.get("applied_to")
        return results if applied is None else type(results)(model, results.estimate, applied=applied)

    def _restated(self, frame: Frame) -> Self:
        """Return the model of the same terms for other rows."""
        if self.adapted:
            raise ValueError("an adaptive walk has a variance for each of its own intervals, so make a new model")
        model = object.__new__(type(self))
        model._restore(self._state() | {"frame": frame})
        return model

    def _with_outcome(self, values: Array, afresh: bool) -> Self:
        """Return the model of other values in the same rows. With `afresh`, a panel makes its choices again."""
        return self._restated(self.problem.frame.updated(OUTCOME, values))

    @property
    def _start(self) -> Array | None:
        return self.adapted.z if self.adapted else None

    @cached_property
    def _engine(self) -> Any:
        return solver(self.problem)

    def _others(self, centre: Any) -> Iterable[tuple[Posterior, float]]:
        """Yield weighted posteriors under draws of an adaptive variance, which the bands allow for."""
        if self.adapted is None:
            return
        rng = seeded(5)
        spread = self.adapted.posterior
        for _ in range(_PROFILES // 2):
            change = spread.path(rng.standard_normal(spread.freedom), centred=True)[2]
            for sign in (-1, 1):
                logs = self.adapted.logs + np.clip(sign * change, -6, 6)
                yield solver(with_profile(centre.problem, logs), centre.fitted).posterior(centre.z), 1 / _PROFILES

    def _results(self, z: Array, optimum: Optimum | None = None) -> AdditiveResults:
        estimate = AdditiveEstimate(self._engine, z, self._free(), self._state, self._others)
        return self._results_class(self, estimate, optimum)

    @property
    def term_names(self) -> list[str]:
        """The names of the terms."""
        return [term.name for term in self.problem.regressors.terms]


def _adapted(problem: Latent) -> Adapted | None:
    """Estimate the local variance of the term that is adaptive, if there is one."""
    term = next((term for term in problem.regressors.terms if term.adaptive), None)
    if term is None:
        return None
    if others := [path.term for path in problem.paths if path.term != term.name]:
        raise ValueError(
            f"{term.name!r} is adaptive, so it must be the only term along time, and {others[0]!r} is one too"
        )
    return adapt(problem, Search(solver(problem)).run().z, term.adaptive)


def _columns(terms: list[Term]) -> dict[str, Any]:
    """Return the terms' data by column. Terms may share a column, but not a name for two different ones."""
    columns: dict[str, Any] = {}
    for term in terms:
        for name, data in term.series.items():
            if name in (OUTCOME, SIZE, RECORD):
                raise ValueError(f"the name {name!r} is reserved; rename that column")
            if not same_series(columns.setdefault(name, data), data):
                raise ValueError(f"term {term.name!r} and an earlier one have different series named {name!r}")
    return columns
