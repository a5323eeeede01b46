"""Predictions for the last record of a FIR, by the same few methods whether or not it has a family."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import signal
from statsmodels.tsa.base.prediction import PredictionResults

from ...data.continuation import continued
from ...data.frame import Frame
from ...data.record import Record
from ...data.sizes import sizes_ahead
from ...engines.choose import make_engine
from ...engines.poles import instability, own_taps
from ...kalman.compiled import Array
from ...posterior.marginal import Marginal, Normal, quantile
from ...posterior.plant.initial_state import InitialState, assumed_pasts, estimate_initial_state, with_pasts
from ...posterior.prediction import Predictor
from ...posterior.predictor.prediction import Recursion
from ...problem.convolutional import Problem, assemble
from ...problem.explicit.latent import SIZE
from ...problem.filtering import reusing_columns
from ...problem.rows import overhang, transient_size
from ...selection.setup import Setup
from ..bands import MixturePrediction
from .terms import TermPredictor

_UNINFORMED = 100  # times the usual sd, that of a prediction made before wandering noise has been seen
_MOST_MODELS = 6  # alternatives, each of which costs a pass over the record


class Window(NamedTuple):
    """Rows `low` to `high` - 1, with the user's values beyond the record. From `cutoff` on, outputs are not seen."""

    low: int
    high: int
    cutoff: int
    inputs: Any = None
    exog: Any = None
    sizes: Any = None
    horizon: int = 1


class _FIRPredictor:
    """`setup` holds the record. If it `continues`, that is the last one that `estimate` was fitted to, carried on.

    Its first `initial_rows` give the state in which it starts. With none, that is as the model assumes.
    """

    def __init__(self, estimate: Any, setup: Setup, continues: bool, initial_rows: int = 0) -> None:
        self.initial_rows = initial_rows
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

    @cached_property
    def initial_state(self) -> InitialState | None:
        """The state in which the record starts, unless it is as the model assumes."""
        own = self.setup.problem
        rows = self.initial_rows
        pasts = assumed_pasts(own) if rows and own.spec.initial != "nw" and not own.spec.own else {}
        if not pasts:
            return None
        assumed = assemble([with_pasts(self.record, pasts)], own.spec, own.scaling, own.pads)
        posterior = self.estimate.posterior
        simulated = Predictor(self.estimate.problem, assumed, False, 0, rows, 0).mean(posterior)
        responses = self.estimate.responses(conditional=True)
        return estimate_initial_state(own, posterior, responses, self.record.output[:rows] - simulated)

    def _started(self, record: Record, for_fitting: bool = False) -> Record:
        """Return a record with its estimated past. A likelihood takes that only in place of a rest that was guessed."""
        if self.initial_state is None:
            return record
        own = self.setup.problem
        pasts = self.initial_state.pasts
        if for_fitting:
            tied = [name for name, pad in own.pads[0].items() if transient_size(own.spec, name, pad)]
            pasts = {name: past for name, past in pasts.items() if name not in tied and own.spec.initial == "auto"}
        return with_pasts(record, pasts)

    def appended(self, record: Record) -> Any:
        return super().appended(self._started(record, for_fitting=True))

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
        low, high, cutoff, inputs, exog, sizes, horizon = window
        own = self.setup.problem
        if other is not None:
            own = other if self.continues else self.alone(self.record, other)
        changed = inputs is not None or exog is not None or self.initial_state is not None
        if changed or high > len(self.record) or own.records[0] is not self.record:
            own = assemble([self._started(self._longer(window, own))], own.spec, own.scaling, own.pads[-1:])
        fitted = other or self.estimate.problem
        weighted = fitted.df == np.inf and (sizes is not None or fitted.design.weights is not None)
        weights = sizes_ahead(self.record, low, high, sizes, "weights") if weighted else None
        return self._kind(fitted, own, self.continues, low, high, cutoff, weights, horizon)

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
        return MixturePrediction(self._marginal(window, signal_only, conditional), self._wrap(window))

    def _marginal(self, window: Window, signal_only: bool, conditional: bool) -> Marginal:
        window = window._replace(cutoff=0) if signal_only else window
        marginal = self._averaged(partial(self._predictor, window), not signal_only, conditional)
        state = self.initial_state
        if state is None:
            return marginal
        # Where the outputs are seen, the state was fitted to them and adds nothing to their errors.
        rows = np.arange(window.low, window.high)
        added = np.interp(rows, state.rows, state.variance) * (rows >= window.cutoff)
        return Marginal.of([each._replace(sd=np.sqrt(each.sd**2 + added)) for each in marginal.members])

    def _band(self, window: Window, signal_only: bool, alpha: float | None) -> Array:
        if alpha is None:
            return self.mean(window, signal_only) * np.array([[1], [np.nan], [np.nan], [np.nan]])
        return self._marginal(window, signal_only, conditional=False).band(alpha)

    def _compared_by_recursion(self, horizon: int | None, alpha: float | None) -> tuple[Array, Array]:
        """The predictor form's state is its past outputs, so a simulation is started from the first that are measured.

        Its error k steps ahead is the sum of k errors one step ahead, weighted by the taps of 1 / (1 - A).
        """
        length = len(self.record)
        posterior = self.estimate.posterior
        a = own_taps(posterior.problem)(posterior.mean[:, None])[:, 0]
        sums = np.abs(a).cumsum()
        first = min(int(sums.searchsorted(0.99 * sums[-1])) + 1, length // 4) * bool(self.initial_rows)
        if horizon is None:
            if instability(posterior):
                raise ValueError("the plant is unstable, so its simulation would diverge; give a horizon, such as 1")
            predictor = partial(self._predictor, Window(0, length, first))
            band = self._averaged(predictor, False, alpha is None).band(alpha or 0.5)
            band[1:] *= 1.0 if alpha else np.nan
            return band, np.arange(length) >= first
        band = self._band(Window(0, length, length), False, alpha)
        weights = signal.lfilter([1], np.append(1, -a), np.eye(1, min(horizon, length))[0])
        errors = np.nan_to_num(self.record.output - band[0])
        errors[:first] = 0.0
        estimate = band[0] + errors - signal.convolve(errors, weights)[:length]
        size = np.linalg.norm(weights)
        band = np.array([estimate, size * band[1], *(estimate + size * (band[2:] - band[0]))])
        return band, np.arange(length) >= first + horizon - 1

    def compared(self, horizon: int | None, alpha: float | None) -> tuple[Array, Array]:
        """Return the band of the simulated or predicted output over the record, and which rows can judge the model."""
        length = len(self.record)
        window = Window(0, length, length, horizon=horizon or 1)
        if self.setup.problem.spec.own:
            return self._compared_by_recursion(horizon, alpha)
        noise = self.setup.problem.noise
        band = self._band(window, horizon is None, alpha)
        rows = self.setup.rows + self.setup.origin
        errors = (self.record.output - band[0])[rows]
        informative = np.ones(length, bool)
        wandering = max(noise.differences, noise.walk)
        if horizon is None and len(rows) > wandering > 0:  # where it stands is part of the initial state
            band[[0, 2, 3]] += np.polynomial.Polynomial.fit(rows, errors, wandering - 1)(np.arange(length))
        elif noise.nonstationary and horizon:
            variance = self._predictor(window).noise_variance(self.estimate.posterior)
            informative = variance < _UNINFORMED**2 * variance[-1]
        if state := self.initial_state:
            lost = state.rows[state.unresolved > np.mean(errors[len(errors) // 2 :] ** 2)]
            informative[: min(lost.max(initial=-1) + 1, self.initial_rows // 2)] = False
        return band, informative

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
        record = self._started(self.record, for_fitting=True)

        def total(rows: int) -> float:
            last = [replace(record, output=record.output[:rows])] if rows else []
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
    initial_state = None
    fitted: Any

    def __init__(self, estimate: Any, setup: Setup, continues: bool, initial_rows: int = 0) -> None:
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
        low, high, cutoff, *given, _ = window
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

    def compared(self, horizon: int | None, alpha: float | None) -> tuple[Array, Array]:
        """Return the band of the expected outcome over the record, and which rows can judge the model."""
        if horizon is not None:
            raise ValueError("with a family, predictions in the sample are smoothed, so compare takes no horizon")
        length = len(self.record)
        band = self.response(self.record, alpha or 0.5, alpha is None) * self.record.sizes(0, length)
        band[1:] *= 1.0 if alpha else np.nan
        return band, np.ones(length, bool)


def require_future(record: Record, problem: Any, low: int, high: int) -> None:
    """Refuse rows `low` to `high` - 1 if an input or regressor ends too soon for them."""
    needs = [("inputs", name, track, high - overhang(problem.spec, name)) for name, track in record.inputs.items()]
    needs += [("exog", name, track, high) for name, track in record.exog.items()]
    for argument, name, track, stop in needs:
        if low < high and track.stop < stop:
            known, needed = record.labels(np.array([track.stop - 1, stop - 1]))
            raise ValueError(f"{name!r} is known up to {known} but is needed up to {needed}; pass {argument}=")
