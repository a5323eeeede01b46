"""Predictions for the last record of a FIR, by the same few methods whether or not it has a family."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from statsmodels.tsa.base.prediction import PredictionResults

from ...data.continuation import continued
from ...data.frame import Frame
from ...data.record import Record
from ...data.sizes import sizes_ahead
from ...engines.choose import make_engine
from ...kalman.compiled import Array
from ...posterior.marginal import Marginal, Normal, quantile
from ...posterior.prediction import Predictor
from ...posterior.predictor.prediction import Recursion
from ...problem.convolutional import Problem, assemble
from ...problem.explicit import SIZE
from ...problem.filtering import reusing_columns
from ...problem.rows import overhang
from ...selection.setup import Setup
from ..bands import MixturePrediction
from .terms import TermPredictor

_MOST_MODELS = 6  # alternatives, each of which costs a pass over the record


class Window(NamedTuple):
    """Rows `low` to `high` - 1, with the user's values beyond the record. From `cutoff` on, outputs are not seen."""

    low: int
    high: int
    cutoff: int
    inputs: Any = None
    exog: Any = None
    sizes: Any = None


class _FIRPredictor:
    """`setup` holds the record. If it `continues`, that is the last one that `estimate` was fitted to, carried on."""

    def __init__(self, estimate: Any, setup: Setup, continues: bool) -> None:
        self.estimate = estimate
        self.setup = setup
        self.continues = continues
        self.record = setup.record

    @property
    def earlier(self) -> list[Record]:
        """The records that were fitted, but for the one that this carries on."""
        records = self.estimate.problem.records
        return records[: len(records) - self.continues]

    def appended(self, record: Record) -> Any:
        """Pose all the records, with `record` in place of this one."""
        fitted = self.estimate.problem
        own = self.setup.problem
        pads = fitted.pads[: len(self.earlier)] + own.pads[-1:]
        return self.setup.pose([*self.earlier, record], fitted.spec, own.scaling, pads, self.estimate.z)

    def _longer(self, window: Window, problem: Any) -> Record:
        """Return the record with the window's inputs and regressors, unless they end too soon."""
        ahead = max(window.high - len(self.record), 0)
        lead = -min(lags.start for lags in problem.spec.lags.values())
        record = continued(self.record, window.inputs, window.exog, ahead, lead=lead)
        require_future(record, problem, max(window.low, len(self.record)), window.high)
        return replace(record, output=np.append(record.output, np.full(ahead, np.nan)))

    def _wrap(self, window: Window) -> Callable[[Array, str], Any]:
        return lambda values, name: self.record.wrap(values, np.arange(window.low, window.high), name)


class GaussianPredictor(_FIRPredictor):
    """For Gaussian or Student's t noise. Within the sample it predicts one step ahead."""

    @property
    def _kind(self) -> type[Predictor]:
        return Recursion if self.setup.problem.spec.own else Predictor

    def alone(self, record: Record, fitted: Problem | None = None) -> Problem:
        """Assemble a record of its own. Unless labels place it in time, it comes after every level shift."""
        problem = fitted or self.setup.problem
        shifts = problem.spec.shifts if record.timeline else (0.0,) * len(problem.spec.shifts)
        return assemble([record.after(self.record)], replace(problem.spec, settling={}, shifts=shifts), problem.scaling)

    def extended(self, record: Record) -> Problem:
        """Assemble this record once it has more rows."""
        own = self.setup.problem
        return assemble([record], own.spec, own.scaling, own.pads[-1:])

    def restored(self, ingredients: dict[str, Any], continues: bool) -> Problem:
        """Return a problem that `alone` or `extended` made, from what was saved of it."""
        return assemble(**ingredients)

    def _predictor(self, window: Window, other: Problem | None = None) -> Predictor:
        """Return the predictor of the chosen model, or of an `other` that was fitted to the same records."""
        low, high, cutoff, inputs, exog, sizes = window
        own = self.setup.problem
        if other is not None:
            own = other if self.continues else self.alone(self.record, other)
        if high > len(self.record) or inputs is not None or exog is not None or own.records[0] is not self.record:
            own = assemble([self._longer(window, own)], own.spec, own.scaling, own.pads[-1:])
        fitted = other or self.estimate.problem
        weighted = fitted.df == np.inf and (sizes is not None or fitted.design.weights is not None)
        weights = sizes_ahead(self.record, low, high, sizes, "weights") if weighted else None
        return self._kind(fitted, own, self.continues, low, high, cutoff, weights)

    def _predictor_alone(self, record: Record, other: Problem | None = None) -> Predictor:
        return self._kind(other or self.estimate.problem, self.alone(record, other), False, 0, len(record), 0)

    def _averaged(self, predictor: Callable[[Problem | None], Predictor], noise: bool, conditional: bool) -> Marginal:
        """Mix the predictions of the chosen model and of its weightiest alternatives."""
        chosen = predictor(None)
        estimate = self.estimate
        with reusing_columns():
            variance = partial(chosen.variance, noise=noise)
            members = [Normal(*estimate.mixture(conditional).spread(chosen.mean, variance))]
            others = estimate.alternatives(conditional)[:_MOST_MODELS]
            added = np.maximum(members[0].sd ** 2 - variance(estimate.posterior), 0) if others else 0.0
            for posterior, odds in others:
                own = predictor(posterior.problem)
                pair = own.mean(posterior), np.sqrt(own.variance(posterior, noise) + added)
                # A longer delay leaves more of the first rows without a prediction.
                members.append(Normal(*np.where(np.isnan(pair[0]), members[0][:2], pair))._replace(odds=odds))
        return Marginal.of(members)

    def mean(self, window: Window, signal_only: bool = False) -> Array:
        """Return the predictions."""
        return self._predictor(window._replace(cutoff=0) if signal_only else window).mean(self.estimate.posterior)

    def distribution(self, window: Window, signal_only: bool, conditional: bool) -> PredictionResults:
        """Return them with intervals."""
        predictor = partial(self._predictor, window._replace(cutoff=0) if signal_only else window)
        return MixturePrediction(self._averaged(predictor, not signal_only, conditional), self._wrap(window))

    def paths(self, window: Window, rng: np.random.Generator, count: int) -> Array:
        """Return `count` columns of simulated outputs."""
        return self._predictor(window).simulate(self.estimate.posterior, rng, count)

    def response(self, record: Record, alpha: float, conditional: bool) -> Array:
        """Return the estimate, sd and limits of the noise-free output of a record that stands alone."""
        return self._averaged(partial(self._predictor_alone, record), False, conditional).band(alpha)

    def mean_alone(self, record: Record) -> Array:
        """Return that estimate alone."""
        return self._predictor_alone(record).mean(self.estimate.posterior)

    @cached_property
    def llf(self) -> float:
        """The log density of rows that were not fitted, given those that were."""
        estimate = self.estimate
        own = self.setup.problem

        def total(rows: int) -> float:
            last = [replace(self.record, output=self.record.output[:rows])] if rows else []
            pads = estimate.problem.pads[: len(self.earlier)] + own.pads[:rows]
            problem = assemble(self.earlier + last, own.spec, own.scaling, pads)
            engine = make_engine(self.setup.engine_name, problem, estimate.posterior.evaluation.scale)
            return engine.evaluate(estimate.z).llf + problem.log_jacobian

        return total(len(self.record)) - total(self.setup.origin)

    @cached_property
    def errors(self) -> Array:
        """Their standardized prediction errors."""
        origin = self.setup.origin
        predictor = self._predictor(Window(origin, len(self.record), len(self.record)))
        errors = self.record.output[origin:] - predictor.mean(self.estimate.posterior)
        return (errors / predictor.variance(self.estimate.posterior) ** 0.5)[self.setup.rows]


class FamilyPredictor(_FIRPredictor, TermPredictor):
    """For a family: a query is a window. Within the sample its predictions are smoothed."""

    _fresh = True
    fitted: Any

    def __init__(self, estimate: Any, setup: Setup, continues: bool) -> None:
        super().__init__(estimate, setup, continues)
        own = setup.problem
        later = () if own is estimate.problem else (own, own.last_rows < setup.origin)
        TermPredictor.__init__(self, estimate, *later)

    def alone(self, record: Record) -> Any:
        """Pose a record of its own."""
        return self.fitted.beyond(record.after(self.record), continues=False)

    def extended(self, record: Record) -> Any:
        """Pose the rows of this record that were not fitted, once it has more."""
        return self.fitted.beyond(record, self.continues)

    def restored(self, ingredients: dict[str, Any], continues: bool) -> Any:
        """Return a problem that `alone` or `extended` made, from what was saved of it."""
        return self.fitted.beyond(ingredients["records"][-1], continues)

    def _frame(self, window: Window) -> Frame:
        fitted = self.fitted
        low, high, cutoff, *given = window
        if cutoff < min(high, len(self.record)):
            raise ValueError("with a family, predictions in the sample are smoothed, so they cannot be dynamic")
        sample = (low, high) == (0, fitted.frame.length) == (0, len(self.record)) and len(fitted.records) == 1
        if sample and self.setup.problem is fitted and all(each is None for each in given):
            return fitted.frame
        sizes = sizes_ahead(self.record, low, high, window.sizes, fitted.family.size_name)
        return fitted.frame_at(self._longer(window, fitted), np.arange(low, high), self.continues).updated(SIZE, sizes)

    def paths(self, query: Window, rng: np.random.Generator, count: int, whole: bool = False) -> Array:
        return super().paths(query._replace(cutoff=query.high), rng, count)

    def response(self, record: Record, alpha: float, conditional: bool) -> Array:
        """Return the estimate, sd and limits of the rate in a record that stands alone, from the coefficients alone."""
        family = self.fitted.family
        frame = self.fitted.frame_at(record.after(self.record), np.arange(len(record)), continues=False)
        rows, known = self._rows(frame, whole=False)
        eta, sd = TermPredictor(self.estimate).spread(rows._replace(loadings={}), known, frame.length, conditional)
        reach = quantile(alpha) * sd
        return np.array([family.rate(eta), family.rate_slope(eta) * sd, *family.rate(eta + np.array([-reach, reach]))])


def require_future(record: Record, problem: Any, low: int, high: int) -> None:
    """Refuse rows `low` to `high` - 1 if an input or regressor ends too soon for them."""
    needs = [("inputs", name, track, high - overhang(problem.spec, name)) for name, track in record.inputs.items()]
    needs += [("exog", name, track, high) for name, track in record.exog.items()]
    for argument, name, track, stop in needs:
        if low < high and track.stop < stop:
            known, needed = record.labels(np.array([track.stop - 1, stop - 1]))
            raise ValueError(f"{name!r} is known up to {known} but is needed up to {needed}; pass {argument}=")
