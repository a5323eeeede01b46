"""The FIR model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.tsa.statespace.mlemodel import MLEModel

from .. import kernels
from ..data.record import Record, align
from ..engines.base import Engine
from ..engines.choose import ENGINES, check_size, make_engine
from ..engines.statespace import statespace_form
from ..inference.ascent import Summit
from ..inference.selection import Request, resolve
from ..inference.two_step import noise_variance, read_noise_variance
from ..kalman import covariance
from ..kalman.compiled import Array
from ..terms.noise import Noise
from ..terms.problem import Problem, assemble
from ..terms.specification import INITIALS, TRANSIENT, TRENDS, choice, per_input, read_lags
from .base import EngineModel
from .fir_results import FIRResults
from .results import Estimate


class FIR(EngineModel):
    """A finite impulse response, or distributed lag, under a state-space prior.

    ``y(t) = sum over inputs and lags k of g(k) u(t-k) + trend + exog + noise(t)``

    Parameters
    ----------
    endog : array_like, Series or DataArray
        The output. Rows with NaN are skipped.
    inputs : array_like, Series, DataFrame, DataArray, Dataset, or a dict or list of series
        Labelled inputs are aligned with `endog` by label, and may start earlier and end later.
    lags : int, range, dict or "auto"
        ``n`` means 0 to n. ``range(a, b)`` means exactly those lags, negative ones too. A dict
        gives them by input name.
    kernel : str, Kernel, dict or "auto"
        The prior: a name or an object from `ssmikf.kernels`, or a dict of them by input name.
    noise : "white", int or "auto"
        An integer is an AR order.
    trend : {"n", "c", "ct"}
        Nothing, a constant, or a constant and a linear trend.
    exog : array_like, optional
        Regressors that act without lags.
    initial : {"auto", "nw", "pw", "est"}
        What to do about input before the record. "auto" uses what was given and estimates the
        transient of the rest; "nw" leaves out the rows it affects; "pw" takes it to be zero;
        "est" gives the transient hyperparameters of its own, and the kernel ``kernel["transient"]``.
    engine : {"auto", "information", "kalman", "iterative", "dense", "statsmodels"}
    noise_variance : "profile", "ls" or float
        The variance of the noise's innovations: profiled out; or, for the paper's two-step
        estimator, taken from a least-squares FIR or given.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> res = FIR(y, u, lags=20).fit()
    >>> round(res.get_gain().estimate.item(), 1)
    1.0
    """

    def __init__(
        self,
        endog: Any,
        inputs: Any,
        lags: Any = "auto",
        *,
        kernel: Any = "auto",
        noise: Any = "auto",
        trend: str = "c",
        exog: Any = None,
        initial: str = "auto",
        engine: str = "auto",
        noise_variance: str | float = "profile",
    ) -> None:
        record = align(endog, inputs, exog)
        names = list(record.inputs)
        if initial == "est" and TRANSIENT in names:
            raise ValueError(f"initial='est' keeps the name {TRANSIENT!r} for itself; rename that input")
        self._request = Request(
            per_input(lags, names, read_lags, "lags"),
            per_input(kernel, [*names, TRANSIENT] if initial == "est" else names, kernels.get, "kernel"),
            None if isinstance(noise, str) and noise == "auto" else Noise.parse(noise),
            choice(trend, TRENDS, "trend"),
            choice(initial, INITIALS, "initial"),
        )
        self._engine_name = choice(engine, ["auto", *ENGINES], "engine")
        self._noise_variance = read_noise_variance(noise_variance)
        self._hold([record])
        self._problem = assemble([record], resolve([record], self._request))

    def _hold(self, records: list[Record], origin: int = 0) -> None:
        """Take the records as this model's data. Its sample begins at row `origin` of the last."""
        self._record, self._origin = records[-1], origin
        super().__init__(self._record.output[origin:], self._record.name)

    def _derive(self, problem: Problem, origin: int = 0) -> "FIR":
        """Return a model of the same kind for a problem that is already assembled."""
        model = object.__new__(type(self))
        model._request, model._engine_name, model._problem = self._request, self._engine_name, problem
        model._noise_variance = self._noise_variance
        model._hold(problem.records, origin)
        return model

    @cached_property
    def _engine(self) -> Engine:
        return make_engine(self._engine_name, self._problem, noise_variance(self._noise_variance, self._problem))

    @property
    def _rows(self) -> Array:
        """The rows of `endog` that are used."""
        design = self._problem.design
        rows = design.rows - design.starts[-1] - self._origin
        return rows[rows >= 0]

    def _results(self, z: Array, summit: Summit | None = None) -> FIRResults:
        return FIRResults(self, Estimate(self, z), summit)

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
        return self._derive(assemble([align(endog, inputs, exog, like=self._record)], self._problem.spec))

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
            out[name] = np.zeros((len(lags), len(lags)))
            for block, span, chain in zip(problem.prior.blocks, problem.design.spans, chains):
                if block.input == name:
                    where = np.array(span.lags) - lags.start
                    out[name][np.ix_(where, where)] = covariance.matrix(chain) / problem.scaling.inputs[name].scale ** 2
        return out

    def to_statespace(self) -> MLEModel:
        """Return the same model as an ordinary statsmodels one.

        For inputs that suit the "kalman" engine it is small and runs along the lags. Otherwise
        every tap is in its state, and it is slow. It takes this model's parameters. Its data are
        standardized, so its log-likelihood differs by a constant; ``get_taps(its_results)``
        gives the response in the user's units.

        Returns
        -------
        MLEModel
        """
        check_size("statsmodels", self._problem)
        return statespace_form(self._problem, self.start_params)
