"""A FIR whose output is counted. It is an additive model, set up from the arguments of `FIR`."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tsa.base.prediction import PredictionResults

from .. import kernels
from ..data.alignment import align
from ..data.continuation import continued
from ..data.conventions import Conventions
from ..data.frame import Frame
from ..data.record import Record, Track
from ..data.time.reach import in_steps
from ..engines.base import Posterior
from ..engines.explicit.laplace import solver
from ..kalman import covariance
from ..kalman.compiled import Array
from ..optimize.ascent import Summit
from ..optimize.sweep import Sweep
from ..problem.explicit import OUTCOME, SIZE, outcome, priors
from ..results.additive import AdditiveResults
from ..selection.resolve import TRIED, Rival, Selection
from ..terms.covariates import Linear
from ..terms.distributed import Lags
from ..terms.families import FAMILIES, size_of
from ..terms.noise import Noise
from ..terms.specification import TRENDS, choice, per_input, read_lags, read_seasons, split_listed
from ..terms.term import Term
from ..terms.timed import AR, Line, Seasonal, Trend
from .additive import Additive


def _series(record: Record, track: Track, name: str) -> pd.Series:
    return pd.Series(track.values, record.labels(np.arange(track.start, track.stop)), name=name)


class CountFIRResults(AdditiveResults):
    """A fitted `FIR` of counts. Rows, `inputs` and `exog` are given as for `FIRResults`.

    Within the sample a prediction is smoothed, and not one step ahead. `exposure` or `trials` is
    given for the rows beyond the sample.
    """

    def _between(self, start: Any, end: Any, inputs: Any, exog: Any, size: dict[str, Any]) -> Frame:
        record, own, given = self.model._record, self.model._frame, size_of(self._latent.family, **size)
        low = record.position(0 if start is None else start)
        high = max(len(record), low + 1) if end is None else record.position(end, last=True) + 1
        if not 0 <= low < high:
            raise ValueError("the rows to predict must not start before the data do, nor end before they start")
        ahead = max(high - len(record), 0)
        longer = continued(record, inputs, exog, ahead)  # first, as it refuses a horizon that would fill the memory
        rows = np.arange(low, high)
        columns: dict[str, Any] = {k: _series(longer, track, k) for k, track in (longer.inputs | longer.exog).items()}
        for name, track in longer.exog.items():
            columns[name] = track.window(low, high, np.nan)
        if SIZE in own.columns or given is not None:
            future = record.labels(np.arange(len(record), len(record) + ahead))
            if ahead and given is None and np.ndim(own.columns[SIZE]):
                raise ValueError(f"the rows beyond the sample need {self._latent.family.size_name}=")  # type: ignore[union-attr]
            past = pd.Series(own.numbers(SIZE) if SIZE in own.columns else 1.0, own.index)
            later = Frame({}, future, ahead).updated(SIZE, past.iloc[-1] if given is None else given)
            columns[SIZE] = pd.concat([past, pd.Series(later.numbers(SIZE), future)]) if ahead else past
        return Frame(columns, record.labels(rows), len(rows), unlabelled=own.unlabelled)

    def get_prediction(  # type: ignore[override]
        self,
        start: Any = None,
        end: Any = None,
        *,
        inputs: Any = None,
        exog: Any = None,
        signal_only: bool = False,
        conditional: bool = False,
        **size: Any,
    ) -> PredictionResults:
        """Predict the counts of rows `start` to `end`, with intervals."""
        return self._predicted(self._between(start, end, inputs, exog, size), signal_only, conditional)

    def predict(self, start: Any = None, end: Any = None, *, inputs: Any = None, exog: Any = None, **size: Any) -> Any:  # type: ignore[override]
        """Return the means of `get_prediction`."""
        return self._predicted(self._between(start, end, inputs, exog, size), True, None)

    def _ahead(self, steps: Any, inputs: Any, exog: Any, size: dict[str, Any]) -> Frame:
        first = len(self.model._record)
        return self._between(
            first, first + steps - 1 if isinstance(steps, int | np.integer) else steps, inputs, exog, size
        )

    def get_forecast(  # type: ignore[override]
        self,
        steps: Any = 1,
        inputs: Any = None,
        *,
        exog: Any = None,
        signal_only: bool = False,
        conditional: bool = False,
        **size: Any,
    ) -> PredictionResults:
        """Forecast `steps` rows, or up to a label, with intervals."""
        return self._predicted(self._ahead(steps, inputs, exog, size), signal_only, conditional, whole=True)

    def forecast(self, steps: Any = 1, inputs: Any = None, *, exog: Any = None, **size: Any) -> Any:  # type: ignore[override]
        """Return the means of `get_forecast`."""
        return self._predicted(self._ahead(steps, inputs, exog, size), True, None, whole=True)

    @property
    def selection(self) -> pd.DataFrame:
        """What the automatic choices tried. Windows and priors were judged on the rates, taken as Gaussian."""
        return pd.DataFrame(self.model._tried, columns=TRIED)


class CountFIR(Additive):
    """What `FIR` returns for the families "poisson", "binomial" and "negbin". `gaussian` makes an ordinary FIR."""

    _results_class, _title = CountFIRResults, "FIR"
    _tried: list[dict[str, Any]]
    _pilot_rivals: list[Rival]
    _piloted: Any  # the z by name of the Gaussian fit

    def __init__(
        self,
        gaussian: Callable[..., Any],
        endog: Any,
        inputs: Any,
        lags: Any = "auto",
        *,
        family: str,
        kernel: Any = "auto",
        noise: Any = "auto",
        trend: str = "c",
        seasonal: Any = None,
        exog: Any = None,
        initial: str = "auto",
        engine: str = "auto",
        exposure: Any = None,
        trials: Any = None,
        missing: Any = None,
        between: Any = None,
        aggregate: str | None = None,
    ) -> None:
        if aggregate not in (None, "none"):
            raise ValueError("aggregate needs a Gaussian or Student's output, since the log of a rate does not add up")
        self._record = record = align(endog, inputs, exog, conventions=Conventions.parse(missing, between, aggregate))
        lags = in_steps(record.conventions.by_level(lags), record.timeline)
        kernel = record.conventions.by_level(kernel)
        lags, listed = split_listed(lags, list(record.inputs))
        if listed:
            raise ValueError("for counts, lags must be consecutive")
        choice(engine, ("auto", "information"), "for counts, engine")
        choice(initial, ("auto", "nw", "pw"), "for counts, initial")
        auto_noise = isinstance(noise, str) and noise == "auto"
        if not auto_noise and Noise.parse(noise) not in (Noise(), Noise(1)):
            raise ValueError(f"for counts, noise must be 'auto', 'white' or 1, not {noise!r}")
        y = _series(record, Track(record.output), record.name)
        y = y if record.given is None else y.iloc[record.given]
        size = size_of(FAMILIES[family], exposure=exposure, trials=trials)
        if (
            np.ndim(size)
            and not isinstance(size, pd.Series)
            and isinstance(endog, pd.Series)
            and len(size) == len(endog)
        ):
            size = pd.Series(np.asarray(size), endog.index)  # the rows of `y` may have been sorted
        drivers = {name: _series(record, track, name) for name, track in record.inputs.items()}
        regressors = {name: _series(record, track, name) for name, track in record.exog.items()}
        windows, given = (
            per_input(lags, list(drivers), read_lags, "lags"),
            per_input(kernel, list(drivers), kernels.get, "kernel"),
        )
        pilot, self._asked = None, windows
        if None in (*windows.values(), *given.values()):
            counts, sizes = outcome(Frame.of({OUTCOME: y}).updated(SIZE, size), record.name, FAMILIES[family])
            rates = y * np.divide(1, sizes, out=np.full(len(counts), np.nan), where=sizes > 0)
            options = {
                "kernel": kernel,
                "noise": 1,
                "missing": "none",  # the record has been read already
                "between": "unknown",
                "aggregate": "none",
                "trend": "c" if trend == "n" else trend,
                "exog": regressors or None,
            }
            if rates.nunique() > 1:
                model = gaussian(rates, drivers, lags, seasonal=seasonal, **options)
                model._single_lags = True
                pilot = model._selection

        terms: list[Term] = [self._lagged(name, windows[name], given[name], initial, pilot) for name in drivers]
        terms += [Linear(series) for series in regressors.values()]
        trends: dict[str, list[Term]] = {"ct": [Line()], "level": [Trend(1)], "smooth": [Trend(2)]}
        terms += trends.get(choice(trend, TRENDS, "trend"), [])
        terms += [Seasonal(period) for period in read_seasons(seasonal)]
        settings = {FAMILIES[family].size_name: size, "constant": trend != "n", "missing": "none"}
        self._tried, self._pilot_rivals, self._piloted = (
            (pilot.tried, pilot.rivals, pilot.start) if pilot else ([], [], {})
        )
        self._chosen: Array | None = None
        super().__init__(
            y, terms + [AR(name="noise")] * (not auto_noise and Noise.parse(noise).order), family, **settings
        )
        if auto_noise:
            self._choose_noise(Additive(y, [*terms, AR(name="noise")], family, **settings))
        self._frame = replace(self._frame, unlabelled=record.timeline is None)

    def _state(self) -> dict[str, Any]:
        own = {"record": self._record, "tried": self._tried, "rivals": self._pilot_rivals, "piloted": self._piloted}
        return super()._state() | own | {"model": "CountFIR"}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._record, self._tried, self._chosen = state["record"], state["tried"], None
        self._pilot_rivals, self._piloted = state["rivals"], state["piloted"]

    def _lagged(self, name: str, window: range | None, kernel: Any, initial: str, pilot: Selection | None) -> Lags:
        record, delay = self._record, 0
        if pilot:
            problem = pilot.problem
            kernel, delay = problem.spec.kernels[name], problem.spec.delays.get(name, 0)
        if pilot and window is None:
            # Rows are lost to the window, so it stops where the prior has died away.
            z = np.array([(pilot.start or {})[label] for label in problem.space.names])
            chain = problem.prior.chains(z)[[block.input for block in problem.prior.blocks].index(name)]
            variances = covariance.variances(chain)
            alive = np.flatnonzero(variances > 1e-4 * variances.max())[-1]
            window = range(max(min(max(alive, delay + 8), len(record) // 4), delay + 1) + 1)
        window, track = window or range(min(8, len(record) // 4) + 1), record.inputs[name]
        if initial == "pw":
            track = Track(track.window(min(track.start, -window[-1]), track.stop), min(track.start, -window[-1]))
        term = Lags(_series(record, track, name), window, kernel or "dc")
        term.delay = delay
        return term

    def _choose_noise(self, other: Additive) -> None:
        """Keep a latent AR(1) disturbance if Schwarz's rule does."""
        white, space = Sweep(self._engine, *self._bounds()).run(), other._space
        names = self.param_names

        def point(size: float, delta: float) -> Array:
            values = dict(zip(names, white.z)) | {"noise.ratio": size, "noise.delta": math.log(delta)}
            return np.array([values[name] for name in space.names])

        # A look at the Gaussian rows of the mode says whether a climb is worth its cost.
        faint = other._problem.faintest(other._problem.paths[-1])
        none, rough = point(faint - 10, 1), solver(other._problem, self._engine.eta).near(point(faint - 10, 1), True)
        starts = [point(size, delta) for size in np.linspace(faint / 2, 0, 3) for delta in (0.05, 2)]
        gain, start = max(
            ((rough.evaluate(z).llf - rough.evaluate(none).llf, z) for z in starts), key=lambda pair: pair[0]
        )
        coloured = (
            Sweep(other._engine, *other._bounds()).climb(start)
            if gain > 1
            else Summit(start, white.llf + gain, 0, True)
        )
        summits = [white, coloured]
        evidence = [summits[0].llf, summits[1].llf - math.log(len(self._rows))]
        best = int(evidence[1] > evidence[0])
        for k, label in enumerate(["white", "AR(1)"]):
            row = {"step": "noise", "input": "", "candidate": label, "llf": summits[k].llf + self._problem.log_jacobian}
            self._tried.append(row | {"evidence": evidence[k] - evidence[best], "chosen": k == best})
        if best:
            self._terms, self._posed, self._engine = other._terms, other._posed, other._engine
        self._chosen = summits[best].z

    @property
    def _start(self) -> Any:
        return self._chosen

    def _others(self, centre: Any) -> Iterable[tuple[Posterior, float]]:
        """The rival kernels and delays of the Gaussian fit, at sizes in the same proportion."""
        problem = centre.problem
        values = dict(zip(problem.space.names, centre.z))
        for rival in self._pilot_rivals:
            terms = [copy.copy(term) for term in problem.regressors.terms]
            term: Any = next(term for term in terms if term.name == rival.name)
            term.kernels, term.delay = list(rival.kernel.parts), min(rival.delay, term.size - 1)
            sizes = [f"{part.label}.snr" for part in problem.prior.components if part.owner == rival.name]
            shift = np.subtract(*np.logaddexp.reduce([(values[k], self._piloted[k]) for k in sizes]))
            theirs = {
                k: z + shift * k.endswith(".snr") for k, z in rival.values.items() if k.startswith(f"{rival.name}.")
            }
            other = replace(problem, **dict(zip(("prior", "paths"), priors(terms))))
            z = np.clip([(values | theirs)[name] for name in other.space.names], other.space.lower, other.space.upper)
            yield solver(other, centre.fitted).posterior(z), rival.weight

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs."""
        return list(self._record.inputs)

    @property
    def lags(self) -> dict[str, range]:
        """Each input's window."""
        return {term.name: term.lags for term in self._terms if isinstance(term, Lags)}
