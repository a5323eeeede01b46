"""The FIR model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import linalg
from statsmodels.tsa.statespace.mlemodel import MLEModel
from statsmodels.tsa.statespace.simulation_smoother import SimulationSmoother

from ..data.alignment import align, align_records, refuse_crowd
from ..data.constants import with_own_constants
from ..data.conventions import Conventions
from ..data.parts import is_complex
from ..data.record import Record
from ..data.sizes import with_sizes
from ..data.spectrum import read_measurement
from ..data.time.reach import in_steps
from ..data.values.columns import count_columns
from ..engines.base import Engine
from ..engines.choose import ENGINES, check_size, check_support
from ..kalman import covariance
from ..kalman.compiled import Array
from ..optimize.ascent import Optimum
from ..optimize.two_step import read_noise_variance
from ..optimize.unseen import sized_by_output
from ..problem.convolutional import Problem
from ..problem.explicit.generalized import terms_of
from ..results.estimate import FIREstimate
from ..results.fir import FIRResults
from ..results.generalized import CountFIRResults, GeneralizedEstimate
from ..results.measurements.frequency import FrequencyEstimate, FrequencyResults
from ..results.refusals import NotAvailable
from ..selection.forms.curves import choose_nonlinear
from ..selection.forms.pooling import choose_pooled
from ..selection.forms.spectrum import choose_for_spectrum
from ..selection.request import read_request, with_predictor
from ..selection.setup import Setup, asked_size
from ..terms.families import FAMILIES, size_name
from ..terms.specification import choice
from .base import EngineModel
from .complex import ComplexFIR
from .formula import read_formula
from .joint import several_outputs
from .panel import PanelFIR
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
        The output. Rows with NaN are skipped. Several columns give a `MultiFIR`, and complex values a `ComplexFIR`.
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
    family : {"gaussian", "t", "poisson", "binomial", "negbin", "gamma"}
        The distribution of the noise's innovations; or that of the output, whose log rate or log
        odds the equation then gives.
    engine : {"auto", "information", "kalman", "iterative", "dense", "statsmodels"}
    noise_variance : "profile", "ls", "arx" or float
        The variance of the noise's innovations: profiled out; or, for the paper's two-step
        estimator, taken from a least-squares FIR or ARX model, or given.
    correlated : bool
        With several outputs, let their responses share shapes, and their noises be correlated.
    weights, exposure, trials : array_like, Series or number, optional
        The relative precision of each Gaussian innovation; what multiplies the mean of a "poisson",
        "negbin" or "gamma" output; the trials of a "binomial" one.
    missing : float, list of float, "none" or dict, optional
        Codes that stand for a missing value, such as -9999; a dict gives them by column. An undeclared
        code is refused. "none", alone or in a list, says that there are no others.
    between : {"hold", "spread", "zero", "linear", "unknown"} or dict, optional
        What a coarser or irregular input does between its stamps: it keeps its level, is a total over
        its period, is zero, moves in a straight line, or has true gaps. A dict may name `exog` too.
    aggregate : {"sum", "mean", "none"}, optional
        Each value of the output covers a period of several steps, or ("none") is a sample at its stamp.
        Taps stay per step, and predictions are by period.
    groups : str, int or array_like, optional
        A panel: the level of a MultiIndex that names the units, or a label for each row. The units share the
        response, and each has its own constant and past. It gives a `PanelFIR`.
    pool : {"auto", "none", "prior", "smooth"}
        The inputs have hyperparameters of their own; share them; or also have responses that are correlated by their
        order, as neighbouring bands of a spectrum do. "auto" goes by the evidence, from four inputs up.
    nonlinear : {"input", "surface"} or dict, optional
        The response acts on a smooth function of the input, as in a Hammerstein model; or it is a smooth surface
        over the input's value and the lag. A dict gives them by input name.
    predictor : "auto", bool or int
        The predictor form, or regularized ARX: past outputs are regressors too, under kernels of their own, and the
        noise is white. An int is how many. It can describe an unstable plant, for which "auto" chooses it.
    period : int, optional
        The inputs repeat every so many steps, as a multisine does, and the plant is in its steady state.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> res = FIR(y, u, lags=20).fit()
    >>> round(res.get_gain().estimate.item(), 1)
    1.0
    """

    def __new__(cls, endog: Any = None, *args: Any, correlated: bool = False, **kwargs: Any) -> Any:
        if correlated and isinstance(kwargs.get("family"), str) and kwargs["family"] in FAMILIES:
            raise ValueError("correlated outputs are mixed linearly, which needs Gaussian or Student's t noise")
        if correlated and kwargs.get("nonlinear"):
            raise ValueError("correlated outputs are mixed linearly, and each would have its own nonlinear curve")
        signals = endog, args[0] if args else kwargs.get("inputs"), kwargs.get("exog")
        if not isinstance(endog, _Aligned) and any(map(is_complex, signals)):
            return ComplexFIR(cls.from_records, endog, *args, **kwargs)
        grouped = kwargs.get("groups") is not None
        if grouped and (correlated or isinstance(endog, _Aligned)):
            raise ValueError("groups goes with neither correlated=True nor from_records")
        if grouped and kwargs.pop("period", None) is not None:
            raise ValueError("groups does not go with period; give the units to FIR.from_records")
        if endog is None or isinstance(endog, _Aligned) or count_columns(endog) < 2:
            return PanelFIR(endog, *args, **kwargs) if grouped else super().__new__(cls)
        return several_outputs(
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
        weights: Any = None,
        exposure: Any = None,
        trials: Any = None,
        missing: Any = None,
        between: Any = None,
        aggregate: str | None = None,
        groups: Any = None,
        pool: str = "auto",
        nonlinear: Any = None,
        predictor: bool | int | str = "auto",
        period: int | None = None,
    ) -> None:
        choice(family, ("gaussian", "t", *FAMILIES), "family")
        choice(engine, ["auto", *ENGINES], "engine")
        variance = read_noise_variance(noise_variance)
        sizes = asked_size(family, {"weights": weights, "exposure": exposure, "trials": trials})
        if family in FAMILIES:
            _check_family_options(aggregate, engine, initial, variance)
        if isinstance(endog, _Aligned):
            records = list(endog)
        else:
            record = align(endog, inputs, exog, conventions=Conventions.parse(missing, between, aggregate, period))
            records = [with_sizes(record, endog, sizes, size_name(FAMILIES.get(family)))]
        refuse_crowd(records)
        lags = in_steps(records[0].conventions.by_level(lags), records[0].timeline)
        kernel = records[0].conventions.by_level(kernel)
        request = read_request(list(records[0].inputs), lags, kernel, noise, trend, seasonal, initial, family)
        request = request._replace(auto_noise=request.auto_noise and variance != "ls")
        if request.listed and family in FAMILIES:
            raise ValueError("with a family, lags must be consecutive")
        if pool == "auto" and (engine not in ("auto", "information", "dense") or variance != "profile"):
            pool = "none"
        plain = variance == "profile" and engine in ("auto", "information", "dense") and not nonlinear
        request = with_predictor(request, predictor, records, plain and pool in ("auto", "none"))
        if request.predictor not in (False, "auto"):
            pool = "none"
        choose = partial(self._choose, engine=engine, variance=variance)
        self._hold(choose_nonlinear(partial(choose_pooled, choose, pool), nonlinear, records, request))

    _choose = Setup.choose

    @classmethod
    def from_records(
        cls, records: Sequence[Sequence[Any]], lags: Any = "auto", *, shared_constant: bool = False, **options: Any
    ) -> Any:
        """Return a model of one response seen in several experiments.

        They share the noise model, and each has its own constant. Nothing carries from one into the next.
        Residuals, predictions and forecasts are those of the last.

        Parameters
        ----------
        records : sequence of (endog, inputs) or (endog, inputs, exog)
            Columns are matched to the first record's by name.
        shared_constant : bool
            Give them one constant, so that the differences between their levels count towards the gain.
        lags, **options
            As for `FIR`. `weights`, `exposure` or `trials` is one number, or a list with an item for each record.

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
            make = partial(cls.from_records, lags=lags, shared_constant=shared_constant, **options)
            return several_outputs(
                make, [each[0] for each in records], correlated, [tuple(each[1:]) for each in records]
            )
        conventions = Conventions.parse(*map(options.get, ("missing", "between", "aggregate", "period")))
        aligned = align_records(records, conventions)
        if not shared_constant and options.get("trend") != "n":
            aligned = with_own_constants(aligned)
        name = size_name(FAMILIES.get(str(options.get("family"))))
        sizes = options.get(name)
        if np.isscalar(sizes) or sizes is None:
            sizes = [sizes] * len(records)
        if not isinstance(sizes, list | tuple) or len(sizes) != len(records):
            raise ValueError(
                f"{name} must be one number, or a list with an item for each of the {len(records)} records"
            )
        sized = (with_sizes(record, given[0], own, name) for record, given, own in zip(aligned, records, sizes))
        return cls(_Aligned(sized), None, lags, **options)

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> Any:  # type: ignore[override]
        """Return the model that a formula states, such as ``"sales ~ lags(tv) + lags(price, 12) + C(holiday)"``.

        Parameters
        ----------
        formula : str
            ``lags(x, lags, kernel)`` is an input, and any other column is `exog`. ``C(x)`` makes a column categorical,
            ``- 1`` drops the constant, and a sum on the left gives several outputs. Any name may stand in backticks
            or in ``Q("...")``. Nothing in it is run as code.
        data : DataFrame, Dataset or dict
        **options
            As for `FIR`.

        Returns
        -------
        FIR, or MultiFIR for several outputs
        """
        arguments = read_formula(formula, data)
        if twice := arguments.keys() & options.keys():
            raise ValueError(f"the formula sets {twice.pop()!r} already")
        return cls(arguments.pop("endog"), arguments.pop("inputs"), **arguments, **options)

    @classmethod
    def from_frequency_response(
        cls,
        frequencies: Any,
        response: Any = None,
        sd: Any = None,
        *,
        unit: str | None = None,
        dt: float | None = None,
        lags: Any = "auto",
        kernel: Any = "auto",
    ) -> "FIR":
        """Return the model of a measured frequency response.

        ``response(f) = sum over lags k of g(k) exp(-2πi f k) + noise(f)``

        Parameters
        ----------
        frequencies : array_like or control.FrequencyResponseData
            In any order and at any spacing. An FRD of one input and output brings its response, unit and step.
        response : array_like
            Complex. Lines with NaN are skipped.
        sd : array_like or float, optional
            The root mean square of each line's complex error. It is scaled up if the residuals are larger.
            By default it is estimated, as a smooth function of the frequency and the magnitude.
        unit : {"cycles", "radians", "Hz", "rad/s"}, optional
            The first two are per step. By default "cycles", or with a `dt` "Hz".
        dt : float, optional
            The seconds between taps. Without it, "Hz" and "rad/s" are those of a continuous plant,
            which gets eight taps in a period of the highest frequency.
        lags, kernel
            As for `FIR`, in steps.

        Returns
        -------
        FIR
            Its `fit` gives `FrequencyResults`.

        Examples
        --------
        >>> f = np.geomspace(0.002, 0.5, 80)
        >>> noise = np.random.default_rng(0).standard_normal((80, 2)) @ [0.02, 0.02j]
        >>> res = FIR.from_frequency_response(f, 0.3 / (1 - 0.7 * np.exp(-2j * np.pi * f)) + noise).fit()
        >>> round(res.get_gain().estimate.item(), 1)
        1.0
        """
        measured = read_measurement(frequencies, response, sd, unit, dt)
        request = read_request([measured.input], in_steps(lags, None), kernel, "white", "n", None, "pw", "gaussian")
        return cls._with(choose_for_spectrum(measured, request))

    def _hold(self, setup: Setup) -> None:
        self.setup = setup
        self.problem = setup.problem
        self.family = setup.request.family
        super().__init__(setup.record.output[setup.origin :], setup.record.name)

    @classmethod
    def _with(cls, setup: Setup) -> Self:
        """Return the model whose choices are made already."""
        model = object.__new__(cls)
        model._hold(setup)
        return model

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> FIRResults:
        results = cls._with(Setup.restored(state))._reopened(state)
        return results._applied(state["applied"], state["continues"]) if state["applied"] else results

    @property
    def _start(self) -> Array | None:
        return self.setup.start

    @property
    def _engine(self) -> Engine:
        return self.setup.engine

    def _results(self, z: Array, optimum: Optimum | None = None) -> FIRResults:
        setup = self.setup
        if setup.family:
            counts = GeneralizedEstimate(setup, z, self._free())
            for finding in counts.curvatures if optimum is not None and setup.request.automatic else ():
                warnings.warn(finding.text, stacklevel=3)
            return CountFIRResults(self, setup, counts, optimum)
        if optimum is not None:
            z = sized_by_output(self._engine, z, self._fixed_params or {})
        if setup.record.spectrum:
            return FrequencyResults(self, setup, FrequencyEstimate(setup, z, self._free()), optimum)
        estimate = FIREstimate(setup, z, self._free())
        if optimum is not None and setup.request.automatic:
            for finding in estimate.findings:
                if finding.grave:
                    warnings.warn(finding.text, stacklevel=3)
        return FIRResults(self, setup, estimate, optimum)

    def _gaussian(self, what: str) -> Problem:
        """Return the problem, for a member that needs it to be linear and Gaussian."""
        if self.setup.family:
            raise NotAvailable(f"{what} is not available: it needs Gaussian noise, and the family is {self.family!r}")
        return self.problem

    @cached_property
    def ssm(self) -> SimulationSmoother:
        """The noise model alone, with unit innovations, as `update` last set it."""
        return SimulationSmoother(1, self._gaussian("ssm").noise.states)

    def update(self, params: Any, transformed: bool = True, includes_fixed: bool = False, **kwargs: Any) -> Array:
        """Put the noise parameters into `ssm`, and return the whole parameter vector."""
        z = self._coordinates(params, transformed, includes_fixed)
        if not self.setup.family:
            chain = self.problem.noise.chain(z[self.problem.noise_index])
            self["design"] = chain.output
            self["transition"] = chain.transition[0]
            self["state_cov"] = chain.noise[0]
            self["selection"] = np.eye(chain.states)
        return self._space.to_params(z)

    @property
    def term_names(self) -> list[str]:
        """The names of the inputs, of the regressors, and of any trend, seasonals and noise that change in time."""
        return [term.name for term in terms_of(self.problem.spec, list(self.setup.record.exog))]

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs."""
        return list(self.setup.record.inputs)

    @property
    def conventions(self) -> Conventions:
        """How the data were read: their codes, levels and rates."""
        return self.setup.record.conventions

    @property
    def exog_names(self) -> list[str] | None:
        """The names of the regressors."""
        return list(self.setup.record.exog) or None

    @property
    def lags(self) -> dict[str, range]:
        """Each input's window."""
        return {name: self.problem.spec.lags[name] for name in self.problem.spec.inputs}

    @property
    def predictor(self) -> bool:
        """Whether the model is in the predictor form."""
        return bool(self.problem.spec.own)

    def clone(self, endog: Any, inputs: Any = None, exog: Any = None, **size: Any) -> "FIR":
        """Return a model with this one's lags, kernels and noise for other data.

        Parameters
        ----------
        endog, inputs, exog : array_like
            As for `FIR`. Columns are matched by name.
        **size
            `weights`, `exposure` or `trials`.

        Returns
        -------
        FIR
        """
        spec = replace(self.problem.spec, df=np.inf, shifts=(), floor=0.0)
        record = self.setup.sized(align(endog, inputs, exog, like=self.setup.record), endog, size)
        return self._with(self.setup.alone(self.setup.pose([record], spec)))  # alternatives were weighed on other data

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
        problem = self._gaussian("prior_covariance")
        out = {}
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
        check_support("statsmodels", self._gaussian("to_statespace"))
        check_size("statsmodels", self.problem)
        return StateSpaceFIR(self.problem, self.start_params)


def _check_family_options(aggregate: str | None, engine: str, initial: str, variance: str | float) -> None:
    if aggregate not in (None, "none"):
        raise ValueError("aggregate needs a Gaussian or Student's output, since the log of a rate does not add up")
    choice(engine, ("auto", "information"), "with a family, engine")
    choice(initial, ("auto", "nw", "pw"), "with a family, initial")
    choice(variance, ("profile",), "a family sets its own variance, so noise_variance")
