"""One kind of FIR, fitted to each of many channels."""

import hashlib
import math
import pickle
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .data.conventions import Conventions, trusting
from .data.panel import stacked_trials
from .data.values.categories import Levels, find_levels, is_categorical
from .data.values.codes import screen
from .data.values.columns import Column, split_columns
from .data.values.declared import without_declared
from .engines.information.gram import remembering
from .engines.information.spectral import Channels, Posteriors, Spectra
from .kalman.compiled import Array, seeded
from .models.fir import FIR
from .models.panel import PanelFIR
from .optimize.channels import maximize_each
from .optimize.search import Search
from .optimize.tuning import tune
from .optimize.unseen import sized_by_output
from .posterior.channels import averaged_sd
from .posterior.inference.heteroskedasticity import changes_in_variance
from .posterior.marginal import Marginal, quantile
from .progress import watching
from .selection.setup import Setup

_WORTH_SHARING = 60  # channels
_TOGETHER = 4096  # channels that are searched at once
_CELLS = 2**18  # values of the outputs that are worked on at once, which stay in the processor's cache
_STATUS = 512  # characters that an error or one warning may take, besides the names in it
_KEPT = 2**28  # bytes of finished chunks that a lazy result holds on to
_BAND = "estimate", "sd", "lower", "upper"
_GAIN = "gain", "gain_sd", "gain_lower", "gain_upper"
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
    inputs : DataArray, Dataset, dict, or anything else that `FIR` takes
        A series that has some of the channels' dimensions differs between them. The others are shared.
    lags : int, range or dict
        As for `FIR`, but not automatic, since the channels share one axis of lags.
    dim : str
        The dimension of time.
    alpha, conditional
        As for `get_impulse_response`.
    **options
        Those of `FIR`. Any `exog`, `exposure` or `trials` is shared. `groups` names a dimension of trials, which
        share each channel's response as the units of a panel do.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``sd``, ``lower`` and ``upper`` over the channels, ``input`` and ``lag``; ``gain``,
        ``gain_sd``, ``gain_lower`` and ``gain_upper`` over the channels and ``input``; and ``llf``, ``scale``
        and ``status`` over the channels. The status is "ok", or starts with "warning:" or, where the rest
        is NaN, "error:".

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> wells = xr.DataArray([y, 2 * y], dims=["well", "time"])
    >>> fit_many(wells, u, 20, kernel="tc", noise="white").gain.values.round(1).tolist()
    [[1.0], [2.0]]
    """
    if not isinstance(endog, xr.DataArray) or dim not in endog.dims:
        raise ValueError(f"endog must be a DataArray with the dimension {dim!r}; name another with dim=")
    if options.get("predictor", False) not in (False, "auto"):
        raise ValueError("fit_many reports one window of taps, which the predictor form does not have; use FIR")
    quantile(alpha)  # refuses a bad one
    series = _by_name(inputs, endog, dim)
    if options.get("groups") is not None:
        endog, series, options = stacked_trials(endog, series, options, dim)
    if clash := {"input", "lag"} & set(endog.dims):
        raise ValueError(f"endog has a dimension {clash.pop()!r}, which the result needs; rename it")
    if options.get("aggregate") in ("sum", "mean") and endog.chunks is None:
        written = endog.dropna(dim, how="all")
        if dim in endog.indexes and 0 < 2 * written.sizes[dim] <= endog.sizes[dim]:
            endog = written  # it shares the inputs' axis, and the trial below must see its own periods
    own = {name: each for name, each in series.items() if isinstance(each, xr.DataArray)}
    job = _Job(
        _Source.of(endog, "y" if endog.name is None else str(endog.name), dim),
        {name: _Source.of_input(each, name, dim) if name in own else each for name, each in series.items()},
        options | {"lags": lags},
        alpha,
        conditional,
    )
    # A trial on noise refuses bad arguments once, and not in every channel.
    rng = seeded(7)
    noise = [source.noise(each.sizes[dim], rng) for source, each in zip(job.own, own.values())]
    trial = job.trusting().template(endog.sizes[dim], noise)
    job.refuse_shared_codes()
    asked = getattr(trial, "setup", trial).request
    request: dict[str, Any] = asked.lags
    if None in request.values():
        raise ValueError("lags must be given for every input, since the channels share one axis of lags")
    axis = range(min(each.start for each in request.values()), max(each.stop for each in request.values()))

    channels = [name for name in endog.dims if name != dim]
    shared = [k for k in endog.indexes if k != dim]
    arrays = [endog, *(each.reindex({k: endog[k] for k in each.indexes if k in shared}) for each in own.values())]
    arrays = [each.drop_vars([k for k, c in each.coords.items() if dim in c.dims]) for each in arrays]
    arrays = [each.rename({dim: f"{dim}#{k}"}) for k, each in enumerate(arrays)]
    arrays = [each if each.chunks is None else each.chunk({f"{dim}#{k}": -1}) for k, each in enumerate(arrays)]
    dims = dict.fromkeys(_BAND, ["input", "lag"]) | dict.fromkeys(_GAIN, ["input"])
    dims |= {"llf": [], "scale": [], "status": []}
    values = xr.apply_ufunc(
        job.block if all(each.chunks is None for each in arrays) else _Kept(job),
        *arrays,
        kwargs={"names": list(request), "axis": axis},
        input_core_dims=[[f"{dim}#{k}"] for k in range(len(arrays))],
        output_core_dims=list(dims.values()),
        dask="parallelized",
        output_dtypes=[float] * (len(dims) - 1) + [object],
        dask_gufunc_kwargs={"output_sizes": {"input": len(request), "lag": len(axis)}, "allow_rechunk": True},
        keep_attrs=False,
    )
    out = xr.Dataset(dict(zip(dims, values)), {"input": list(request), "lag": np.array(axis)}, {"alpha": alpha})
    if out.status.chunks:  # to write objects, xarray would fit every channel twice more to learn their type
        checked = asked.automatic
        width = (_STATUS + len(job.output.name) + sum(map(len, request))) * (1 + 2 * len(request) * checked)
        out["status"] = out.status.astype(f"U{width}")
    return out.transpose(*channels, ...)


def _by_name(inputs: Any, endog: xr.DataArray, dim: str) -> dict[str, Any]:
    """Return a DataArray for each input that differs between channels, and the others as `FIR` takes them."""
    if isinstance(inputs, xr.DataArray):
        across = [name for name in inputs.dims if name not in endog.dims]
        if len(across) == 1 and dim in inputs.dims:
            inputs = {label: inputs.sel({across[0]: label}, drop=True) for label in inputs[across[0]].values}
        else:
            inputs = {inputs.name or "u": inputs}
    if not isinstance(inputs, Mapping):
        return {column.name: column.values for column in split_columns(inputs, "u")}
    series = {}
    for name, each in inputs.items():
        if isinstance(each, xr.DataArray) and (dim not in each.dims or not set(each.dims) <= set(endog.dims)):
            raise ValueError(
                f"input {name!r} has the dimensions {each.dims}; it needs {dim!r}, and may have {endog.dims}"
            )
        differs = isinstance(each, xr.DataArray) and each.ndim > 1
        series[str(name)] = each if differs else split_columns({name: each}, "u")[0].values
    return series


class _Source(NamedTuple):
    """What the bare values of a DataArray lack: their name and times, and the missing values that it declares."""

    name: str
    times: pd.Index | None
    attrs: dict[Any, Any]
    encoding: dict[Any, Any]
    levels: Levels = ()  # if it holds text: those of all the channels

    @classmethod
    def of(cls, data: xr.DataArray, name: str, dim: str) -> "_Source":
        return cls(name, data.indexes.get(dim), dict(data.attrs), dict(data.encoding))

    @classmethod
    def of_input(cls, data: xr.DataArray, name: str, dim: str) -> "_Source":
        source = cls.of(data, name, dim)
        if data.dtype.kind in "biuf":
            return source
        column = Column(name, data.values.ravel(), None, True)
        if not is_categorical(column):
            raise ValueError(f"input {name!r} must hold numbers, or the few words of a category")
        return source._replace(levels=find_levels(column, (), False, False))

    def noise(self, rows: int, rng: np.random.Generator) -> Array:
        return rng.permutation(np.resize(np.array(self.levels), rows)) if self.levels else rng.standard_normal(rows)

    def masked(self, values: Array) -> Array:
        data = xr.DataArray(values, attrs=self.attrs)
        data.encoding = self.encoding
        return without_declared(data).values

    def labelled(self, values: Array) -> Any:
        if self.levels:
            codes = pd.Index(self.levels).get_indexer(values)
            if not (codes == 0).any():  # its responses would be measured from another level than its neighbours'
                raise ValueError(f"input {self.name!r} never takes its reference level {self.levels[0]!r}")
            values = pd.Categorical.from_codes(codes, self.levels)
        return values if self.times is None else pd.Series(values, self.times)


class _Fit(NamedTuple):
    """The answers for one channel, or for several along a further axis."""

    bands: dict[str, tuple[range, Array, Array]]  # each input's lags, and the bands of its taps and of its gain
    llf: float | Array
    scale: float | Array
    status: str


class _Template(FIR):
    """A model whose arguments are checked, and whose automatic choices are not made."""

    _choose = staticmethod(partial(Setup.choose, search=False))


class _Job(NamedTuple):
    """What is the same for every channel. It pickles, and so travels to Dask's workers."""

    output: _Source
    inputs: dict[str, Any]  # a shared one's values, or else its _Source
    options: dict[str, Any]
    alpha: float
    conditional: bool

    @property
    def own(self) -> list[_Source]:
        """The inputs that differ between channels."""
        return [each for each in self.inputs.values() if isinstance(each, _Source)]

    def model(self, y: Array, own: list[Array], kind: type[FIR] = FIR) -> Any:
        """Return one channel's model, given its own inputs."""
        inputs = self.inputs | {source.name: source.labelled(values) for source, values in zip(self.own, own)}
        return kind({self.output.name: self.output.labelled(y)}, inputs, **self.options)

    def template(self, rows: int, own: list[Array]) -> Any:
        """Return the model of a channel of noise."""
        return self.model(seeded(8).standard_normal(rows), own, _Template)

    def trusting(self) -> "_Job":
        """Return the job that looks for no undeclared codes. Only a real output can tell a pulse from one."""
        return self._replace(options=self.options | {"missing": trusting(self.options.get("missing"))})

    def refuse_shared_codes(self) -> None:
        """Refuse the codes in shared series that no output could excuse."""
        conventions = Conventions.parse(self.options.get("missing"))
        shared = {name: each for name, each in self.inputs.items() if not isinstance(each, _Source)}
        for data, stem in (shared or None, "u"), (self.options.get("exog"), "x"):
            for column in () if data is None else split_columns(data, stem):
                if not is_categorical(column):
                    conventions.screened(conventions.read(column), lambda value: True)

    def block(self, *arrays: Array, names: list[str], axis: range) -> tuple[Array, ...]:
        """Fit the outputs and the channels' own inputs, whose last axis is time."""
        shape = np.broadcast_shapes(*(each.shape[:-1] for each in arrays))
        count = math.prod(shape)
        outputs, *own = (
            np.broadcast_to(source.masked(each), (*shape, each.shape[-1])).reshape(count, each.shape[-1])
            for source, each in zip([self.output, *self.own], arrays)
        )
        taps = np.full((len(_BAND), count, len(names), len(axis)), np.nan)
        gains = np.full((len(_GAIN), count, len(names)), np.nan)
        totals = np.full((2, count), np.nan)
        status = np.full(count, "", object)

        def keep(k: int | Array, fit: _Fit) -> None:
            for name, (lags, impulse, gain) in fit.bands.items():
                j = names.index(name)
                taps[:, k, j, lags.start - axis.start : lags.stop - axis.start] = impulse
                gains[:, k, j] = gain
            totals[:, k] = fit.llf, fit.scale
            status[k] = fit.status

        with watching("channels"), remembering():
            for which, fit in self._together(outputs) if not own and count >= _WORTH_SHARING else ():
                keep(which, fit)
            for k in np.flatnonzero(status == "").tolist():
                try:
                    keep(k, self._alone(outputs[k], [each[k] for each in own]))
                except (ValueError, ArithmeticError) as error:
                    status[k] = f"error: {error}"
        return tuple(each.reshape((*shape, *each.shape[1:])) for each in (*taps, *gains, *totals, status))

    def _alone(self, y: Array, own: list[Array]) -> _Fit:
        model = self.model(y, own)
        if isinstance(model, PanelFIR):
            fitted = model.fit()
            return self._answers(fitted, "ok")
        setup = model.setup
        optimum = tune(Search(setup.engine), setup.start)
        z = optimum.z if setup.family else sized_by_output(setup.engine, optimum.z, {})
        results = model.smooth(z, transformed=False)
        findings = results.estimate.findings if setup.request.automatic and not setup.family else []
        notes = [f"warning: {finding.text}" for finding in findings if finding.grave]
        status = " ".join(notes + [_UNFINISHED] * (not optimum.converged)) or "ok"
        return self._answers(results, status)

    def _answers(self, results: Any, status: str) -> _Fit:
        bands = {
            name: (response.lags, response.impulse().band(self.alpha), response.gain().band(self.alpha)[:, 0])
            for name, response in results.estimate.responses(self.conditional).items()
        }
        return _Fit(bands, results.llf, results.scale, status)

    def _together(self, outputs: Array) -> Iterator[tuple[Array, _Fit]]:
        """Fit the complete channels on shared decompositions, if the model allows. Any others are left."""
        if self.options.get("nonlinear"):
            return
        try:
            model = self.template(outputs.shape[1], [])
        except ValueError:  # an input has a pulse or a code, and each channel must tell which
            return
        if isinstance(model, PanelFIR):
            return
        setup = model.setup
        if setup.request.automatic or setup.request.family != "gaussian" or setup.record.weights is not None:
            return
        problem = setup.problem
        gappy = any(np.isnan(track.values).any() for track in setup.record.inputs.values())
        plain = setup.engine_name == "auto" and setup.noise_variance == "profile" and not gappy
        if not (plain and len(problem.spec.lags) == 1 and Spectra.suits(problem) and outputs.dtype.kind in "biuf"):
            return
        name, lags = next(iter(problem.spec.lags.items()))
        spectra = Spectra(problem, name)
        # Where each row of the design is in the user's order. The offset keeps the marks clear of any code.
        marks = self.trusting().model((np.arange(outputs.shape[1]) + 1 / math.pi) ** 2, []).setup.record.output
        rows = np.sqrt(marks[problem.design.rows]).astype(int)
        conventions = model.setup.record.conventions
        complete = np.flatnonzero([_is_complete(y.astype(float), self.output.name, conventions) for y in outputs])
        for which in _stretches(complete, _TOGETHER):
            which, units, centre, sd = self._shared(spectra, outputs, which, rows)
            unit = units[:, None] / problem.scaling.inputs[name].scale
            band = Marginal(unit * centre.mean, np.abs(unit) * sd).band(self.alpha)
            llf = centre.llf + problem.log_jacobian + problem.design.dof * np.log(problem.unit / units)
            yield which, _Fit({name: (lags, band[..., :-1], band[..., -1])}, llf, centre.scale * units**2, "ok")

    def _shared(
        self, spectra: Spectra, outputs: Array, which: Array, rows: Array
    ) -> tuple[Array, Array, Posteriors, Array]:
        """Return those of the channels `which` that the decompositions serve, with their units, posteriors and sd."""
        step = max(_CELLS // len(rows), 24)

        def read(some: Array) -> Array:
            return outputs[some].take(rows, axis=1).astype(float, copy=False)

        summaries = [spectra.summarize(read(some)) for some in _stretches(which, step)]
        units, crosses, totals = map(np.concatenate, zip(*summaries))
        which, units, crosses, totals = (each[units > 0] for each in (which, units, crosses, totals))
        channels = Channels(spectra, crosses, totals)
        found, z, hessian = maximize_each(channels)
        theta, information = channels.nearest(found, z)
        steady = np.ones(len(found), bool)
        # Where the noise's variance changes, the bands need a sandwich covariance, which is each channel's own.
        for k in () if self.conditional else _stretches(np.arange(len(found)), step):
            fits = spectra.innovations(read(which[found[k]]) / units[found[k], None], theta[k], z[k])
            steady[k] = [change is None for change in changes_in_variance(spectra.problem, *fits)]
        found, z, *curvatures = (each[steady] for each in (found, z, information, hessian))
        centre = channels.posteriors(found, z)
        sd = centre.variance**0.5 if self.conditional else averaged_sd(channels, found, z, centre, *curvatures)
        return which[found], units[found], centre, sd


def _stretches(items: Array, size: int) -> list[Array]:
    return [items[first : first + size] for first in range(0, len(items), size)]


class _Kept:
    """A job that keeps its first finished chunks, since xarray computes the status apart when it writes netCDF-3."""

    def __init__(self, job: _Job) -> None:
        self.job = job
        self.chunks: dict[bytes, tuple[Array, ...]] = {}
        self.room = _KEPT

    def __reduce__(self) -> tuple:
        return _Kept, (self.job,)

    def __call__(self, *arrays: Array, **axes: Any) -> tuple[Array, ...]:
        digest = hashlib.sha256()
        # Buffers are hashed where they lie, since a copy of a chunk counts against a worker's memory.
        contiguous = [np.ascontiguousarray(each) for each in arrays]
        digest.update(pickle.dumps(contiguous, 5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
        key = digest.digest()
        chunk = self.chunks.get(key) or self.job.block(*arrays, **axes)
        size = sum(each.nbytes for each in chunk)
        if key not in self.chunks and size <= self.room:
            self.chunks[key] = chunk
            self.room -= size
        return tuple(each.copy() for each in chunk)


def _is_complete(y: Array, name: str, conventions: Conventions) -> bool:
    """Return whether an output has no missing value, no declared code, and nothing that could be an undeclared one."""
    try:
        column = conventions.read_output(Column(name, y, None, True))
        if conventions.screens(name):
            screen(column, None, lambda value: False)
    except ValueError:
        return False
    return not np.isnan(column.values).any()
