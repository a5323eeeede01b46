"""One kind of FIR, fitted to each of many channels."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .engines.gram import remembering
from .engines.spectral import Spectra
from .kalman.compiled import Array, seeded
from .models.fir import FIR
from .optimize.search import Search
from .posterior.marginal import quantile
from .posterior.mixture import Mixture, around
from .posterior.responses import Response, Term
from .progress import tick, watching
from .terms.families import COUNTS

_WORTH_SHARING, _STRETCH = 60, 256  # channels
_LAZY_STATUS = 256  # characters
_UNFINISHED = "warning: the likelihood was still rising"


def fit_many(
    endog: xr.DataArray,
    inputs: Any,
    lags: Any,
    *,
    dim: str = "time",
    alpha: float = 0.05,
    conditional: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Fit a `FIR` to each channel, such as a well, a voxel or an electrode.

    Parameters
    ----------
    endog : DataArray
        Every dimension but `dim` runs over channels. If Dask backs it, the result is lazy.
    inputs : DataArray, Dataset, dict, Series, DataFrame or array
        A series that has some of the channels' dimensions differs between them. The others are shared.
    lags : int, range or dict
        As for `FIR`, but not automatic, since the channels share one axis of lags.
    dim : str
        The dimension of time.
    alpha, conditional
        As for `get_impulse_response`.
    **options
        Those of `FIR`. Any `exog`, `exposure` or `trials` is shared.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``sd``, ``lower`` and ``upper`` over the channels, ``input`` and ``lag``; ``gain``
        and ``gain_sd`` over the channels and ``input``; and ``llf``, ``scale`` and ``status`` over the
        channels. The status is "ok", or starts with "warning:" or, where the rest is NaN, "error:".
    """
    if not isinstance(endog, xr.DataArray) or dim not in endog.dims:
        raise ValueError(f"endog must be a DataArray with the dimension {dim!r}; name another with dim=")
    reach, series = quantile(alpha), _by_name(inputs, endog, dim)
    if clash := {"input", "lag"} & set(endog.dims):
        raise ValueError(f"endog has a dimension {clash.pop()!r}, which the result needs; rename it")
    own = {name: each for name, each in series.items() if each.ndim > 1}
    job = _Job(
        endog.indexes.get(dim),
        {name: each.indexes.get(dim) for name, each in series.items()},
        {name: each.values for name, each in series.items() if name not in own},
        options | {"lags": lags},
        conditional,
    )
    # A trial on noise refuses bad arguments once, and not in every channel.
    rng = seeded(7)
    request = job.template(endog.sizes[dim], [rng.standard_normal(each.sizes[dim]) for each in own.values()])[1]
    if None in request.values():
        raise ValueError("lags must be given for every input, since the channels share one axis of lags")
    axis = range(min(each.start for each in request.values()), max(each.stop for each in request.values()))

    channels = [name for name in endog.dims if name != dim]
    arrays = [
        endog,
        *(
            each.reindex({k: endog[k] for k in each.indexes if k in endog.indexes and k != dim})
            for each in own.values()
        ),
    ]
    arrays = [each.drop_vars([k for k, c in each.coords.items() if dim in c.dims]) for each in arrays]
    arrays = [each.rename({dim: f"{dim}#{k}"}) for k, each in enumerate(arrays)]
    arrays = [each if each.chunks is None else each.chunk({f"{dim}#{k}": -1}) for k, each in enumerate(arrays)]
    dims = {"estimate": ["input", "lag"], "sd": ["input", "lag"], "gain": ["input"], "gain_sd": ["input"]}
    dims |= {"llf": [], "scale": [], "status": []}
    values = xr.apply_ufunc(
        job.block,
        *arrays,
        kwargs={"axis": axis},
        input_core_dims=[[f"{dim}#{k}"] for k in range(len(arrays))],
        output_core_dims=list(dims.values()),
        dask="parallelized",
        output_dtypes=[float] * 6 + [object],
        dask_gufunc_kwargs={"output_sizes": {"input": len(series), "lag": len(axis)}, "allow_rechunk": True},
        keep_attrs=False,
    )
    out = xr.Dataset(dict(zip(dims, values)), {"input": list(series), "lag": np.array(axis)}, {"alpha": alpha})
    if out.status.chunks:  # to write objects, xarray would fit every channel twice more to learn their type
        out["status"] = out.status.astype(f"U{_LAZY_STATUS}")
    return out.assign(lower=out.estimate - reach * out.sd, upper=out.estimate + reach * out.sd).transpose(
        *channels, ...
    )


def _by_name(inputs: Any, endog: xr.DataArray, dim: str) -> dict[str, xr.DataArray]:
    if isinstance(inputs, xr.DataArray):
        across = [name for name in inputs.dims if name not in endog.dims]
        if len(across) == 1 and dim in inputs.dims:
            inputs = {label: inputs.sel({across[0]: label}, drop=True) for label in inputs[across[0]].values}
    elif not isinstance(inputs, Mapping | pd.DataFrame | pd.Series) and np.ndim(inputs) == 2:
        inputs = {f"u{k}": column for k, column in enumerate(np.transpose(inputs), 1)}
    if not isinstance(inputs, Mapping | pd.DataFrame):
        inputs = {getattr(inputs, "name", None) or "u": inputs}
    series = {}
    for name, each in inputs.items():
        each = each.rename_axis(dim).to_xarray() if isinstance(each, pd.Series) else each
        series[str(name)] = each = each if isinstance(each, xr.DataArray) else xr.DataArray(each, dims=dim)
        if dim not in each.dims or not set(each.dims) <= set(endog.dims):
            raise ValueError(
                f"input {name!r} has the dimensions {each.dims}; it needs {dim!r}, and may have {endog.dims}"
            )
    return series


class _Fit(NamedTuple):
    responses: dict[str, Response]
    llf: float
    scale: float
    status: str


class _Job(NamedTuple):
    """What is the same for every channel. It pickles, and so travels to Dask's workers."""

    times: pd.Index | None
    input_times: dict[str, pd.Index | None]
    shared: dict[str, Array]
    options: dict[str, Any]
    conditional: bool

    def model(self, y: Array, own: list[Array]) -> Any:
        """Return one channel's model, given its own inputs."""
        values = self.shared | dict(zip((name for name in self.input_times if name not in self.shared), own))
        inputs = {k: values[k] if t is None else pd.Series(values[k], t) for k, t in self.input_times.items()}
        return FIR(y if self.times is None else pd.Series(y, self.times), inputs, **self.options)

    def template(self, rows: int, own: list[Array]) -> tuple[Any, dict[str, Any]]:
        """Return the model of a channel of noise, and the lags that were asked for."""
        counted = self.options.get("family") in COUNTS  # zeros suit any exposure or trials
        model = self.model(np.zeros(rows) if counted else seeded(8).standard_normal(rows), own)
        return model, model._request.lags if isinstance(model, FIR) else model._asked

    def block(self, outputs: Array, *own: Array, axis: range) -> tuple[Array, ...]:
        """Fit arrays whose last axis is time."""
        shape = np.broadcast_shapes(*(each.shape[:-1] for each in (outputs, *own)))
        count, inputs = math.prod(shape), len(self.input_times)
        outputs, *rest = (
            np.broadcast_to(each, (*shape, each.shape[-1])).reshape(count, each.shape[-1]) for each in (outputs, *own)
        )
        taps, gains = np.full((2, count, inputs, len(axis)), np.nan), np.full((2, count, inputs), np.nan)
        totals, status = np.full((2, count), np.nan), np.full(count, "", object)

        def keep(k: int, fit: _Fit) -> None:
            for j, response in enumerate(fit.responses.values()):
                where = slice(response.lags.start - axis.start, response.lags.stop - axis.start)
                taps[:, k, j, where], gains[:, k, j] = response.impulse()[:2], np.ravel(response.gain()[:2])
            totals[:, k], status[k] = (fit.llf, fit.scale), fit.status

        with watching("channels"), remembering():
            for k, fit in self._together(outputs) if not own and count >= _WORTH_SHARING else ():
                keep(k, fit)
            for k in np.flatnonzero(status == "").tolist():
                try:
                    keep(k, self._alone(outputs[k], [each[k] for each in rest]))
                except (ValueError, ArithmeticError) as error:
                    taps[:, k], gains[:, k], status[k] = np.nan, np.nan, f"error: {error}"
        return tuple(each.reshape((*shape, *each.shape[1:])) for each in (*taps, *gains, *totals, status))

    def _alone(self, y: Array, own: list[Array]) -> _Fit:
        model = self.model(y, own)
        summit = model._summit(model._start)
        results = model._results(summit.z)
        checked = isinstance(model, FIR) and model._request.automatic
        notes = [f"warning: {finding.text}" for finding in results._findings if finding.grave] if checked else []
        status = " ".join(notes + [_UNFINISHED] * (not summit.converged)) or "ok"
        return _Fit(results._responses(self.conditional), results.llf, results.scale, status)

    def _together(self, outputs: Array) -> Iterator[tuple[int, _Fit]]:
        """Fit the complete channels on shared decompositions, if the model allows. Any others are left."""
        model = self.template(outputs.shape[1], [])[0]
        if not isinstance(model, FIR) or model._request.automatic or model._request.family != "gaussian":
            return
        problem = model._problem
        plain = model._engine_name == "auto" and model._noise_variance == "profile" and not problem.spec.gap_costs
        if not (plain and Spectra.suits(problem) and outputs.dtype.kind in "biuf"):
            return
        spectra, space, (name, lags) = Spectra(problem), problem.space, next(iter(problem.spec.lags.items()))
        # Where each row of the design is in the user's order.
        rows = self.model(np.arange(outputs.shape[1]) ** 2.0, [])._record.output[problem.design.rows] ** 0.5
        rows, free, taps = np.rint(rows).astype(int), np.arange(len(space.names)), problem.taps(name)
        for first in range(0, len(outputs), _STRETCH):
            stretch = outputs[first : first + _STRETCH].astype(float)
            complete = np.flatnonzero(np.isfinite(stretch).all(axis=1))
            for k, (engine, unit) in zip(complete.tolist(), spectra.engines(stretch[np.ix_(complete, rows)])):
                tick()
                summit = Search(engine, space.lower, space.upper).run() if unit else None
                if summit is None or not summit.converged or summit.z[0] > 16:  # nearly exact fits need a factorization
                    continue
                posterior = engine.posterior(summit.z)
                mixture = Mixture.single(posterior) if self.conditional else around(engine, posterior, free)
                response = Response([Term(mixture, taps, unit / problem.scaling.inputs[name].scale)], lags, False)
                llf = (
                    posterior.evaluation.llf + problem.log_jacobian + problem.design.dof * math.log(problem.unit / unit)
                )
                yield first + k, _Fit({name: response}, llf, posterior.evaluation.scale * unit**2, "ok")
