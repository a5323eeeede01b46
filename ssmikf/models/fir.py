"""The FIR model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg
from statsmodels.tsa.statespace.mlemodel import MLEModel

from .. import kernels
from ..data.alignment import align, align_records, refuse_crowd
from ..data.columns import count_columns
from ..data.conventions import Conventions
from ..data.record import Record
from ..data.time.reach import in_steps
from ..engines.base import Engine
from ..engines.choose import ENGINES, check_size, make_engine
from ..kalman import covariance
from ..kalman.compiled import Array
from ..optimize.ascent import Summit
from ..optimize.two_step import noise_variance, read_noise_variance
from ..optimize.unseen import sized_by_output
from ..optimize.weights import pilot_fit, with_student_weights
from ..problem.convolutional import Problem, assemble
from ..problem.scaling import constant_inputs, warn_of_twins
from ..results.estimate import FIREstimate
from ..results.fir import FIRResults
from ..results.streamed import Streamed
from ..selection.candidate import Request
from ..selection.resolve import Selection, opening, resolve
from ..terms.families import FAMILIES
from ..terms.noise import Noise
from ..terms.specification import INITIALS, TRANSIENT, TRENDS, choice, per_input, read_lags, read_seasons, split_listed
from .base import EngineModel
from .count_fir import CountFIR
from .outputs import MultiFIR
from .time_domain import StateSpaceFIR

_WIDEST_MATRIX = 20_000


class _Aligned(list[Record]):
    """Records that are on their grids already."""


class FIR(EngineModel):
    """A finite impulse response, or distributed lag, under a state-space prior.

    ``y(t) = sum over inputs and lags k of g(k) u(t-k) + trend + exog + noise(t)``

    Parameters
    ----------
    endog : array_like, Series, DataFrame or DataArray
        The output. Rows with NaN are skipped. Several columns give a `MultiFIR`.
    inputs : array_like, Series, DataFrame, DataArray, Dataset, or a dict or list of series
        Labelled inputs are aligned with `endog` by label, and may start earlier and end later.
        A categorical one has a response for each level but the first.
    lags : int, range, list, duration, dict or "auto"
        ``n`` means 0 to n. ``range(a, b)`` or a list means exactly those lags, negative ones too.
        A duration, such as "30D", is how far back they reach. A dict gives them by input name.
    kernel : str, Kernel, dict or "auto"
        The prior: a name or an object from `ssmikf.kernels`, or a dict of them by input name.
    noise : "white", int, (p, d, q) or "auto"
        An AR order, or ARIMA orders.
    trend : {"n", "c", "ct", "level", "smooth"}
        Nothing, a constant, a line, a random walk, or an integrated random walk.
    seasonal : float or list of float, optional
        The periods, in steps, of seasonals that may change slowly.
    exog : array_like, optional
        Regressors that act without lags.
    initial : {"auto", "nw", "pw", "est"}
        What to do about input before the record. "auto" uses what was given and estimates the
        transient of the rest; "nw" leaves out the rows it affects; "pw" takes it to be zero;
        "est" gives the transient hyperparameters of its own, and the kernel ``kernel["transient"]``.
    family : {"gaussian", "t", "poisson", "binomial", "negbin"}
        The distribution of the noise's innovations, or of counts. For counts the equation gives
        the log rate or log odds, and the model is a `CountFIR`.
    engine : {"auto", "information", "kalman", "iterative", "dense", "statsmodels"}
    noise_variance : "profile", "ls", "arx" or float
        The variance of the noise's innovations: profiled out; or, for the paper's two-step
        estimator, taken from a least-squares FIR or ARX model, or given.
    correlated : bool
        With several outputs, let their responses share shapes, and their noises be correlated.
    exposure, trials : array_like, Series or number, optional
        What multiplies the mean of "poisson" or "negbin" counts; the trials of "binomial" ones.
    missing : float, list of float, "none" or dict, optional
        Codes that stand for a missing value, such as -9999; a dict gives them by column. An undeclared
        code is refused. "none", alone or in a list, says that there are no others.
    between : {"hold", "spread", "zero", "linear", "unknown"} or dict, optional
        What a coarser or irregular input does between its stamps: it keeps its level, is a total over
        its period, is zero, moves in a straight line, or has true gaps. A dict may name `exog` too.
    aggregate : {"sum", "mean", "none"}, optional
        Each value of the output covers a period of several steps, or ("none") is a sample at its stamp.
        Taps stay per step, and predictions are by period.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> res = FIR(y, u, lags=20).fit()
    >>> round(res.get_gain().estimate.item(), 1)
    1.0
    """

    _stream = Streamed

    def __new__(cls, endog: Any = None, *args: Any, correlated: bool = False, **kwargs: Any) -> Any:
        counted = isinstance(kwargs.get("family"), str) and kwargs["family"] in FAMILIES
        if counted and (correlated or isinstance(endog, _Aligned)):
            raise ValueError("counts take one record, and independent outputs")
        if endog is None or isinstance(endog, _Aligned) or count_columns(endog) < 2:
            return CountFIR(cls, endog, *args, **kwargs) if counted else super().__new__(cls)
        return MultiFIR(
            partial(cls, **dict(zip(("inputs", "lags"), args, strict=False)), **kwargs), [endog], correlated
        )

    def __init__(
        self,
        endog: Any,
        inputs: Any,
        lags: Any = "auto",
        *,
        kernel: Any = "auto",
        noise: Any = "auto",
        trend: str = "c",
        seasonal: Any = None,
        exog: Any = None,
        initial: str = "auto",
        family: str = "gaussian",
        engine: str = "auto",
        noise_variance: str | float = "profile",
        correlated: bool = False,
        exposure: Any = None,
        trials: Any = None,
        missing: Any = None,
        between: Any = None,
        aggregate: str | None = None,
    ) -> None:
        if exposure is not None or trials is not None:
            raise ValueError(f"exposure and trials go with a family of counts, not {family!r}")
        conventions = Conventions.parse(missing, between, aggregate)
        records = endog if isinstance(endog, _Aligned) else [align(endog, inputs, exog, conventions=conventions)]
        refuse_crowd(records)
        lags = in_steps(records[0].conventions.by_level(lags), records[0].timeline)
        kernel = records[0].conventions.by_level(kernel)
        names, auto_noise = list(records[0].inputs), isinstance(noise, str) and noise == "auto"
        lags, listed = split_listed(lags, names)
        if initial == "est" and TRANSIENT in names:
            raise ValueError(f"initial='est' keeps the name {TRANSIENT!r} for itself; rename that input")
        walk = {"level": 1, "smooth": 2}.get(choice(trend, TRENDS, "trend"), 0)
        self._noise_variance = read_noise_variance(noise_variance)
        self._request = Request(
            per_input(lags, names, read_lags, "lags"),
            per_input(kernel, [*names, TRANSIENT] if initial == "est" else names, kernels.get, "kernel"),
            replace(Noise() if auto_noise else Noise.parse(noise), walk=walk, seasons=read_seasons(seasonal)),
            auto_noise and self._noise_variance != "ls",
            trend,
            choice(initial, INITIALS, "initial"),
            choice(family, ("gaussian", "t", *FAMILIES), "family"),
            listed,
        )
        self._engine_name = choice(engine, ["auto", *ENGINES], "engine")
        self._single_lags = engine in ("iterative", "kalman")  # they take no knots
        self._hold(list(records))
        self._request = self._request.without_choices(constant_inputs(records, self._request.lags, initial))
        self._opening = assemble(list(records), opening(records, self._request))
        if engine != "auto":
            check_size(engine, self._opening)  # before any choosing, which may take long
        warn_of_twins(records, self._request.lags)

    @classmethod
    def from_records(cls, records: Sequence[Sequence[Any]], lags: Any = "auto", **options: Any) -> Any:
        """Return a model of one response seen in several experiments.

        They share the constant and the noise model. Nothing carries from one into the next.
        Residuals, predictions and forecasts are those of the last.

        Parameters
        ----------
        records : sequence of (endog, inputs) or (endog, inputs, exog)
            Columns are matched to the first record's by name.
        lags, **options
            As for `FIR`.

        Returns
        -------
        FIR, or MultiFIR for several outputs
        """
        if len(records) == 0 or any(not isinstance(r, tuple | list) or len(r) not in (2, 3) for r in records):
            raise ValueError("records must be a list of (endog, inputs) or (endog, inputs, exog)")
        if "exog" in options:
            raise ValueError("give exog as the third item of each record")
        if count_columns(records[0][0]) > 1:
            correlated = options.pop("correlated", False)
            make = partial(cls.from_records, lags=lags, **options)
            return MultiFIR(make, [each[0] for each in records], correlated, [tuple(each[1:]) for each in records])
        conventions = Conventions.parse(*map(options.get, ("missing", "between", "aggregate")))
        return cls(_Aligned(align_records(records, conventions)), None, lags, **options)

    def _hold(self, records: list[Record], origin: int = 0) -> None:
        """Take the records as this model's data. Its sample begins at row `origin` of the last."""
        self._record, self._origin = records[-1], origin
        super().__init__(self._record.output[origin:], self._record.name)

    def _derive(self, problem: Problem, origin: int = 0, start: dict[str, float] | None = None) -> "FIR":
        """Return a model with the same choices for a problem that is already assembled."""
        model = object.__new__(type(self))
        model._request, model._engine_name, model._noise_variance = (
            self._request,
            self._engine_name,
            self._noise_variance,
        )
        model._selection = Selection(problem, start, self._selection.alternatives, self._selection.tried)
        model._hold(problem.records, origin)
        return model

    def _state(self) -> dict[str, Any]:
        selection = self._selection
        return {
            "model": "FIR",
            "problem": selection.problem.ingredients(),
            "request": self._request,
            "engine": self._engine.name,
            "noise_variance": self._noise_variance,
            "selection": {"start": selection.start, "alternatives": selection.alternatives, "tried": selection.tried},
        }

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> FIRResults:
        model = object.__new__(cls)
        model._request, model._engine_name, model._noise_variance = (
            state["request"],
            state["engine"],
            state["noise_variance"],
        )
        model._selection = Selection(assemble(**state["problem"]), **state["selection"])
        model._hold(model._problem.records)
        results, applied = model._reopened(state), state["applied"]
        if not applied:
            return results
        model = model._derive(assemble(**applied["problem"]), applied["origin"])
        return FIRResults(model, results._estimate, continues=state["continues"])

    def _reweighted(self, problem: Problem, start: Array | None) -> Problem:
        """Give new rows their Student's t weights."""
        return with_student_weights(pilot_fit(problem, start)).problem if self._request.family == "t" else problem

    @cached_property
    def _selection(self) -> Selection:
        selection = resolve(self._opening, self._request, self._single_lags)
        del self._opening
        return selection

    @property
    def _problem(self) -> Problem:
        return self._selection.problem

    @property
    def _start(self) -> Array | None:
        start = self._selection.start
        return None if start is None else np.array([start[name] for name in self._space.names])

    @cached_property
    def _engine(self) -> Engine:
        if self._selection.engine and (self._engine_name, self._noise_variance) == ("auto", "profile"):
            return self._selection.engine
        return make_engine(self._engine_name, self._problem, noise_variance(self._noise_variance, self._problem))

    @property
    def _rows(self) -> Array:
        """The rows of `endog` that are used."""
        design = self._problem.design
        rows = design.rows - design.starts[-1] - self._origin
        return rows[rows >= 0]

    def _results(self, z: Array, summit: Summit | None = None) -> FIRResults:
        if summit is not None:
            z = sized_by_output(self._engine, z, self._fixed_params or {})
        results = FIRResults(self, FIREstimate(self, z), summit)
        if summit is not None and self._request.automatic:
            for finding in results._findings:
                if finding.grave:
                    warnings.warn(finding.text, stacklevel=3)
        return results

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs."""
        return list(self._record.inputs)

    @property
    def exog_names(self) -> list[str] | None:
        """The names of the regressors."""
        return list(self._record.exog) or None

    @property
    def lags(self) -> dict[str, range]:
        """Each input's window."""
        return dict(self._problem.spec.lags)

    def clone(self, endog: Any, inputs: Any = None, exog: Any = None) -> "FIR":
        """Return a model with this one's lags, kernels and noise for other data.

        Parameters
        ----------
        endog, inputs, exog : array_like
            As for `FIR`. Columns are matched by name.

        Returns
        -------
        FIR
        """
        spec = replace(self._problem.spec, df=np.inf, shifts=(), floor=0.0)
        model = self._derive(self._reweighted(assemble([align(endog, inputs, exog, like=self._record)], spec), None))
        model._selection.alternatives = []  # they were weighed on other data
        return model

    def prior_covariance(self, params: Sequence[float]) -> dict[str, Array]:
        """Return the prior covariance of each input's taps, over the noise variance.

        Parameters
        ----------
        params : array_like

        Returns
        -------
        dict of ndarray
            The paper's ``c̄ K`` in the user's units, by input, with lags in increasing order.
        """
        problem, out = self._problem, {}
        check_size("information", problem)
        chains = problem.prior.chains(self._coordinates(params, True, False))
        for name, lags in problem.spec.lags.items():
            if len(lags) > _WIDEST_MATRIX:
                raise ValueError(f"prior_covariance stops at {_WIDEST_MATRIX:,} lags, and {name!r} has {len(lags):,}")
            blocks = zip(problem.prior.blocks, chains)
            whole = [covariance.matrix(c) if block.input == name else np.zeros((c.length,) * 2) for block, c in blocks]
            taps = problem.taps(name)
            out[name] = taps(taps(linalg.block_diag(*whole)).T) / problem.scaling.inputs[name].scale ** 2
        return out

    def to_statespace(self) -> MLEModel:
        """Return the same model as an ordinary statsmodels one.

        For inputs that suit the "kalman" engine it is small and runs along the lags. Otherwise
        every tap is in its state, and it is slow. It takes this model's parameters. Its log-likelihood
        differs by a constant; ``get_taps(its_results)`` gives the response in the user's units.

        Returns
        -------
        MLEModel
        """
        check_size("statsmodels", self._problem)
        return StateSpaceFIR(self._problem, self.start_params)
