"""Pictures of bands, fits and residuals. Long series are drawn as their envelope, so any length is quick."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ..data.time.timeline import Timeline
from ..extras import needs
from ..kalman.compiled import Array

_BINS = 1500
_STEMS = 30
_COLOURS = 10
MOST_PANELS = 8  # inputs that an overview draws one by one
_LINE = "C0"
_DATA = "0.55"
_ZERO = "C3"


class Step(NamedTuple):
    """The time between rows, in a unit that may be unnamed; and in seconds, or 0 if the labels are not times."""

    size: float = 1.0
    unit: str = ""
    seconds: float = 0.0

    @property
    def frequency_unit(self) -> tuple[str, float]:
        """The unit in which frequencies are shown, and what divides cycles per step to give it."""
        if 0 < self.seconds < 60 or self.unit == "s":
            return "Hz", self.seconds
        return f"cycles per {self.unit.removesuffix('s') or 'step'}", self.size

    def spoken(self, steps: float) -> str:
        """Return the time that some steps take, with its unit."""
        unit = "" if self.unit.startswith("units of") else self.unit
        time = steps * self.size
        return f"{time if time == round(time) else float(f'{time:.3g}'):.10g} {unit}".strip()


def step_of(timeline: Timeline | None) -> Step:
    """Return the step of some labels."""
    if timeline is None:
        return Step()
    size, unit = timeline.interval()
    return Step(size, unit, timeline.seconds() * (timeline.clock != "number" or unit == "s"))


def axes_for(ax: Any, rows: int, columns: int, height: float = 3.0) -> Array:
    """Return a grid of axes: the user's, or those of a new figure."""
    if ax is None:
        size = max(4.2 * columns, 6.5), max(height * rows, 3.6)
        return needs("matplotlib.pyplot", "plot").subplots(
            rows, columns, figsize=size, squeeze=False, layout="constrained"
        )[1]
    if np.size(ax) != rows * columns:
        raise ValueError(f"this plot needs {rows} by {columns} axes, and ax holds {np.size(ax)}")
    return np.reshape(ax, (rows, columns))


def label(ax: Any, title: Any = None, x: Any = None, y: Any = None) -> None:
    """Set texts, which may be the user's and so are never read as mathematics."""
    for text, put in (title, ax.set_title), (x, ax.set_xlabel), (y, ax.set_ylabel):
        if text is not None:
            put(str(text), parse_math=False, usetex=False)


def _along(ax: Any, labels: pd.Index) -> Array:
    """Return labels as something that matplotlib draws."""
    labels = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    if len(labels) and hasattr(labels[0], "calendar"):  # matplotlib knows no model calendars, so these go by year
        return xr.DataArray(xr.CFTimeIndex(labels), dims="time").dt.decimal_year.values
    if isinstance(labels, pd.DatetimeIndex):
        dates = needs("matplotlib.dates", "plot")
        ax.xaxis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        return labels.tz_localize(None).to_numpy()
    if labels.dtype == object:  # such as a panel's units and times
        return np.arange(len(labels))
    return np.asarray(labels.total_seconds() if isinstance(labels, pd.TimedeltaIndex) else labels)


def _envelope(x: Array, low: Array, high: Array, log: bool = False) -> tuple[Array, Array, Array]:
    if len(x) <= 2 * _BINS:
        return x, low, high
    edges = np.unique((np.geomspace(1, len(x), _BINS) - 1 if log else np.linspace(0, len(x) - 1, _BINS)).astype(int))
    return x[edges], np.fmin.reduceat(low, edges), np.fmax.reduceat(high, edges)


def _line(ax: Any, x: Array, y: Array, log: bool = False, **style: Any) -> None:
    at, low, high = _envelope(x, y, y, log)
    ax.plot(*((x, y) if at is x else (at.repeat(2), np.column_stack([low, high]).ravel())), **{"lw": 1.2} | style)


def band(ax: Any, x: Array, estimate: Array, lower: Array, upper: Array, *, log: bool = False, **style: Any) -> None:
    """Draw an estimate over its band."""
    ax.fill_between(*_envelope(x, lower, upper, log), color=style.get("color", _LINE), alpha=0.25, lw=0)
    _line(ax, x, estimate, log, **{"color": _LINE} | style)


def _limits(data: xr.Dataset, names: Sequence[str] = ("estimate", "lower", "upper")) -> list[Array]:
    return [data[name].values for name in names]


def _cells(data: xr.Dataset, output: str, ax: Any, depth: int = 1) -> list[tuple[Array, xr.Dataset, str]]:
    """Return the axes, data and title for each output and input. Many inputs of one output wrap into rows."""
    data = data if "output" in data.dims else data.expand_dims(output=[output])
    pairs = [(out, name) for out in data.output.values for name in data.input.values]
    columns = data.sizes["input"] if data.sizes["output"] > 1 or ax is not None else min(len(pairs), 4)
    rows = -(-len(pairs) // columns)
    grid = axes_for(ax, rows * depth, columns, 3.0 if depth == 1 else 2.2)
    places = grid.reshape(rows, depth, columns).transpose(0, 2, 1).reshape(-1, depth)
    for unused in places[len(pairs) :].flat:
        unused.set_axis_off()
    return [(own, data.sel(output=out, input=name), f"{name} → {out}") for own, (out, name) in zip(places, pairs)]


def _shown(data: xr.Dataset) -> xr.Dataset:
    """Return the lags up to a while after every response has settled, as far as that can be told from its band."""
    estimate, lower, upper = (each.reshape(-1, data.sizes["lag"]) for each in _limits(data.transpose(..., "lag")))
    lasts: dict[bool, int] = {}
    for values, low, high in zip(estimate, lower, upper):
        known = np.flatnonzero(~np.isnan(values))
        moving = np.abs(values[known] - values[known[-1]])
        clear = bool(((low > 0) | (high < 0)).any())
        last = known[np.flatnonzero(moving >= 0.02 * moving.max())[-1]] if moving.any() else 0
        lasts[clear] = max(lasts.get(clear, 0), last)
    # A response that could be zero throughout has no say, unless all are like it.
    last = max(int(1.5 * lasts[max(lasts)]), 15)
    return data.isel(lag=slice(last + 1)) if last < 0.7 * data.sizes["lag"] else data


def _lag_axis(ax: Any, step: Step) -> None:
    label(ax, x=f"lag ({step.unit})" if step.unit else "lag")
    if step.size == 1:
        ax.xaxis.get_major_locator().set_params(integer=True)


def _legend(ax: Any) -> None:
    """Put a legend in a row above the axes, at the right, where it covers nothing. A title moves up over it."""
    handles, names = ax.get_legend_handles_labels()
    style = {"fontsize": "small", "frameon": False, "borderaxespad": 0, "columnspacing": 1, "handlelength": 1.5}
    ax.legend(handles, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(names), **style)
    ax.set_title(ax.get_title(), pad=20, parse_math=False, usetex=False)


def _named_legend(ax: Any, handles: list, names: list[str], fontsize: str = "small") -> None:
    """Put a legend of the user's names to the right of the axes."""
    # A name that starts with an underscore would be left out, and so names are set afterwards.
    legend = ax.legend(
        handles, ["x"] * len(names), fontsize=fontsize, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text, each in zip(legend.get_texts(), names):
        text.set(text=each, parse_math=False, usetex=False)


def response(data: xr.Dataset, output: str, step: Step, what: str, ax: Any, models: Sequence[Array] = ()) -> Any:
    """Draw responses, and any `models` from lag 0, over one axis. Between the dotted lines, a value could be zero."""
    data = _shown(data)
    cells = _cells(data, output, ax)
    first = cells[0][0][0]
    for (own,), cell, title in cells:
        cell = cell.isel(lag=cell.estimate.notnull().values)
        x = cell.lag.values * step.size
        estimate, lower, upper = _limits(cell)
        marker = "." if len(x) <= _STEMS else None
        band(own, x, estimate, lower, upper, label=f"estimate, {1 - data.alpha:.0%} band", marker=marker)
        at, low, high = _envelope(x, estimate - upper, estimate - lower)
        own.plot(at, high, ":", color=_ZERO, lw=0.9, label="could be zero")
        own.plot(at, low, ":", color=_ZERO, lw=0.9)
        own.axhline(0, color="k", lw=0.5)
        label(own, title, None, what)
        if ax is None and own is not first:
            own.sharex(first)
        _lag_axis(own, step)
    for ((own,), *_), values in zip(cells, models):
        values = values[: data.lag.values[-1] + 1]
        _line(own, np.arange(len(values)) * step.size, values, color="C1", ls="--", label="process model")
    ends = data.lag.values[[0, -1]] * step.size
    for (own,), *_ in cells:  # the user's axes get the same limits, and are not tied together
        own.set_xlim(ends + 0.03 * max(np.ptp(ends), step.size) * np.array([-1, 1]))
    _legend(first)
    return first.figure


def heatmap(data: xr.Dataset, output: str, step: Step, ax: Any) -> Any:
    """Draw each output's taps by input and lag, on a scale of colours that is white at zero."""
    data = _shown(data if "output" in data.dims else data.expand_dims(output=[output]))
    count = data.sizes["input"]
    grid = axes_for(ax, data.sizes["output"], 1, min(1.6 + 0.25 * count, 6)).ravel()
    lags = data.lag.values
    starts = np.arange(0, len(lags), len(lags) // _BINS + 1)
    edges = (np.append(lags[starts], lags[-1] + 1) - 0.5) * step.size
    for own, name in zip(grid, data.output.values):
        taps = data.estimate.sel(output=name).transpose("input", "lag").values
        low, high = (each.reduceat(taps, starts, axis=1) for each in (np.fmin, np.fmax))
        taps = np.where(-low > high, low, high)  # so that no peak is lost among many lags
        top = np.nanmax(np.abs(taps)) or 1.0
        mesh = own.pcolormesh(edges, np.arange(count + 1) - 0.5, taps, cmap="RdBu_r", vmin=-top, vmax=top)
        own.set(ylim=(count - 0.5, -0.5), facecolor="0.8")
        ticks = range(0, count, -(-count // (_STEMS if ax is None else 16)))
        own.set_yticks(ticks, [str(data.input.values[k]) for k in ticks], parse_math=False, fontsize="small")
        label(own, f"inputs → {name}")
        _lag_axis(own, step)
        own.figure.colorbar(mesh, ax=own, label="impulse response")
    return grid[0].figure


def stacked(parts: pd.DataFrame, rest: pd.Series, observed: pd.Series | None, name: str, ax: Any) -> Any:
    """Draw parts stacked above and below the rest of a model. The smallest of many share one colour."""
    own = axes_for(ax, 1, 1)[0, 0]
    if parts.shape[1] > _COLOURS:
        small = parts.abs().mean().sort_values(ascending=False).index[_COLOURS - 1 :]
        parts = pd.concat([parts.drop(columns=small), parts[small].sum(axis=1).rename(f"{len(small)} others")], axis=1)
    bars = parts.index.name == "period" and len(parts) <= 2 * _STEMS
    x = np.arange(len(parts)) if bars else _along(own, parts.index)
    below = above = rest.to_numpy()
    if bars:
        ticks = x[:: len(x) // 8 + 1]
        own.set_xticks(ticks, parts.index[ticks].astype(str))
    handles = []
    for k, values in enumerate(parts.to_numpy().T):
        for low, high in (above, above + np.maximum(values, 0)), (below + np.minimum(values, 0), below):
            if bars:
                handle = own.bar(x, high - low, bottom=low, color=f"C{k}", alpha=0.75)
            else:
                handle = own.fill_between(*_envelope(x, low, high), color=f"C{k}", alpha=0.75, lw=0)
        handles.append(handle)
        above = above + np.maximum(values, 0)
        below = below + np.minimum(values, 0)
    _line(own, x, rest.to_numpy(), color="k", lw=0.9, ls="" if bars else "-", marker="_" * bars, ms=12)
    names = [*map(str, parts.columns), "rest of the model"]
    if observed is not None:
        _line(own, x, observed.to_numpy(), color="0.2", ls="", marker=".", ms=6 if bars else 2)
        names.append("data")
    handles += own.lines[len(handles) - len(names) :]
    own.use_sticky_edges = False
    _named_legend(own, handles, names)
    label(own, None, None, name)
    return own.figure


def bode(
    data: xr.Dataset, output: str, step: Step, delays: Sequence[int], unexcited: Mapping[str, Array], ax: Any
) -> Any:
    """Draw magnitude above phase, less each response's delay in steps. Each input's `unexcited` bands are shaded."""
    data = data.isel(frequency=data.frequency.values > 0)
    if data.sizes["frequency"] == 0:
        raise ValueError("a Bode plot needs frequencies above zero")
    data = data if data.indexes["frequency"].is_monotonic_increasing else data.sortby("frequency")
    unit, interval = step.frequency_unit
    frequencies = data.frequency.values
    x = frequencies / interval
    for ((top, bottom), cell, title), delay in zip(_cells(data, output, ax, 2), delays):
        size, lower, upper = _limits(cell)
        floor = max(np.nanmin(size), 1e-5 * np.nanmax(size), 1e-300) / 3
        band(top, x, *20 * np.log10(np.maximum([size, lower, upper], floor)), log=True)
        phases = np.degrees(_limits(cell, ("phase", "phase_lower", "phase_upper"))) + 360 * delay * frequencies
        band(bottom, x, *phases, log=True)
        known = phases[0, lower > 0]  # elsewhere the phase only wanders
        if len(known):
            bottom.set_ylim(known.min() - 45 - 0.1 * np.ptp(known), known.max() + 45 + 0.1 * np.ptp(known))
        ticks = 45 * 2 ** np.ceil(np.log2(max(np.ptp(bottom.get_ylim()) / 270, 1)))
        bottom.yaxis.set_major_locator(needs("matplotlib.ticker", "plot").MultipleLocator(ticks))
        bands = unexcited.get(str(cell.input.item()), np.empty((0, 2))) / interval
        for own in top, bottom:
            own.set_xscale("log")
            own.set_xlim(x[[0, -1]] * (1 if x[0] < x[-1] else [0.5, 2]))
            own.grid(which="major", lw=0.5, alpha=0.6)
            own.grid(which="minor", lw=0.3, alpha=0.3)
            for k, (low, high) in enumerate(bands):
                own.axvspan(max(low, x[0]), high, color=_DATA, alpha=0.3, lw=0, label="_" * k + "not excited")
        label(top, title, None, "magnitude (dB)")
        less = f"\nless a delay of {step.spoken(delay)}" * (delay > 0)
        label(bottom, None, f"frequency ({unit})", f"phase (degrees){less}")
        if len(bands):
            _legend(top)
    return top.figure


def modes(data: xr.Dataset, ax: Any) -> Any:
    """Draw damping against frequency, with a colour for each response."""
    own = axes_for(ax, 1, 1)[0, 0]
    others = [dim for dim in ("input", "output") if dim in data.dims]
    handles = []
    names = []
    for place in np.ndindex(*(data.sizes[dim] for dim in others)):
        part = data.isel(dict(zip(others, place))).transpose("parameter", "mode")
        estimate, lower, upper = _limits(part)
        reach = np.stack([estimate - lower, upper - estimate], axis=1)
        handles.append(own.errorbar(*estimate, reach[1], reach[0], "o", ms=4, lw=1))
        names.append(" → ".join(str(part[dim].item()) for dim in others))
    if others:
        _named_legend(own, handles, names)
    unit = "Hz" if data.time_unit == "s" else f"cycles per {data.time_unit.removesuffix('s')}"
    own.set(xlim=(0, None), ylim=(0, None))
    own.grid(lw=0.5, alpha=0.6)
    label(own, "modes" if data.sizes["mode"] else "no mode oscillates", f"natural frequency ({unit})", "damping ratio")
    return own.figure


def points(ax: Any, labels: pd.Index, y: Array) -> None:
    """Draw observations."""
    x = _along(ax, labels)
    seen = np.flatnonzero(~np.isnan(y) & labels.notna())
    if len(seen) <= 20 * _BINS:
        ax.plot(x[seen], y[seen], ".", color=_DATA, ms=4 if len(seen) < 500 else 1.5, label="data", zorder=0.5)
        return
    seen = seen[np.argsort(x[seen], kind="stable")]
    ax.fill_between(*_envelope(x[seen], y[seen], y[seen]), color=_DATA, alpha=0.4, lw=0, label="data")


def fit(observed: pd.Series, fitted: pd.Series, what: str, ax: Any, limits: tuple | None = None) -> Any:
    """Draw a model's values over the data, and any band between `limits`."""
    own = axes_for(ax, 1, 1)[0, 0]
    points(own, observed.index, observed.values)
    _line(own, _along(own, fitted.index), fitted.values, color=_LINE, label=what, lw=0.9)
    if limits:
        own.fill_between(*_envelope(_along(own, fitted.index), *limits), color=_LINE, alpha=0.25, lw=0)
    seconds = " (s)" * isinstance(observed.index, pd.TimedeltaIndex)
    label(own, None, observed.index.name and f"{observed.index.name}{seconds}", observed.name)
    _legend(own)
    return own.figure


def curve(ax: Any, data: xr.Dataset, x: Any = None, y: Any = None) -> None:
    """Draw a band over its only dimension: as a line, or for levels as points with bars."""
    dim = str(next(iter(data.dims)))
    labels = data.indexes[dim]
    (estimate, lower, upper) = _limits(data)
    if dim in ("level", "effect"):
        few = len(labels) <= _STEMS
        order = np.arange(len(labels)) if few else np.argsort(estimate)
        ax.vlines(np.arange(len(labels)), lower[order], upper[order], color=_LINE, alpha=0.4)
        ax.plot(estimate[order], ".", color=_LINE, ms=8 if few else 2)
        if few:
            ax.set_xticks(range(len(labels)), map(str, labels), parse_math=False, rotation=45 * (len(labels) > 4))
            ax.margins(x=0.2)
        x = None if few else f"{x}, ranked"
    else:
        band(ax, _along(ax, labels), estimate, lower, upper)
    label(ax, None, x, y)


def panels(bands: Mapping[str, xr.Dataset], across: Mapping[str, Any], columns: int, ax: Any) -> Any:
    """Draw each band in its own axes, with its name at the side and that of `across` below."""
    columns = min(columns, len(bands)) if ax is None else 1
    grid = axes_for(ax, -(-len(bands) // columns), columns, 3.0 if columns > 1 else 1.8).ravel()
    for own, (name, data) in zip(grid, bands.items()):
        curve(own, data, across.get(name), f"effect of {name}" if across.get(name) else name)
    for unused in grid[len(bands) :]:
        unused.set_axis_off()
    return grid[0].figure


def residuals(errors: Array, correlations: Array, crossed: pd.DataFrame | None, ax: Any) -> Any:
    """Draw standardized residuals in order, their correlations, their normal quantiles, and any with the inputs."""
    series, lagged, normal, *more = axes_for(ax, 1, 3 if crossed is None or np.size(ax) == 3 else 4).ravel()
    if more:
        _cross_correlations(more[0], crossed, 1.96 / len(errors) ** 0.5)
    points(series, pd.RangeIndex(len(errors)), errors)
    label(series, "residuals", "row used", "standard deviations")
    lagged.vlines(np.arange(1, len(correlations) + 1), 0, correlations, color=_LINE)
    lagged.axhspan(-1.96 / len(errors) ** 0.5, 1.96 / len(errors) ** 0.5, color=_LINE, alpha=0.15, lw=0)
    lagged.xaxis.get_major_locator().set_params(integer=True)
    label(lagged, "their correlation", "lag", None)
    ranks = np.unique((len(errors) * special.ndtr(np.linspace(-6, 6, _BINS))).astype(int).clip(0, len(errors) - 1))
    normal.plot(special.ndtri((ranks + 0.5) / len(errors)), np.sort(errors)[ranks], ".", color=_LINE, ms=3)
    normal.axline((0, 0), slope=1, color="k", lw=0.5)
    label(normal, "their distribution", "normal quantile", None)
    return series.figure


def _cross_correlations(ax: Any, table: Any, limit: float) -> None:
    for k, values in enumerate(table.to_numpy().T):
        _line(ax, table.index.to_numpy(), values, color=f"C{k % _COLOURS}", lw=0.9)
    if 1 < table.shape[1] <= _COLOURS:
        _named_legend(ax, list(ax.lines), list(table.columns), fontsize="x-small")
    ax.axhspan(-limit, limit, color=_DATA, alpha=0.3, lw=0)
    ax.axvline(0, color="k", lw=0.5)
    label(ax, f"correlation with {table.columns[0] if table.shape[1] == 1 else 'each input'}", "lag", None)


def profiles(curves: Mapping[str, pd.Series], logs: Sequence[bool], drop: float, ax: Any) -> Any:
    """Draw profile likelihoods less their peak. An interval ends where one crosses the dotted line."""
    columns = min(len(curves), 4) if ax is None else len(curves)
    grid = axes_for(ax, -(-len(curves) // columns), columns).ravel()
    for own, log, (name, heights) in zip(grid, logs, curves.items()):
        own.plot(heights.index, heights.values, color=_LINE)
        own.axhline(-drop, ls=":", color=_ZERO)
        own.set(xscale="log" if log else "linear", ylim=(-3 * drop, 0.2 * drop))
        own.tick_params(
            "x", which="minor", labelbottom=bool(log and heights.index[-1] < 10 * heights.index[0]), labelsize="x-small"
        )
        label(own, None, name, "llf less its peak")
    for unused in grid[len(curves) :]:
        unused.set_axis_off()
    return grid[0].figure


def sections(rows: Sequence[tuple[int, int]]) -> list[Array]:
    """Return one figure's axes, in sections of so many rows and columns, one above another."""
    heights = [count for count, _ in rows]
    size = max(3.6 * max(columns for _, columns in rows), 11), 2.7 * sum(heights)
    figure = needs("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    outer = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    return [outer[k].subgridspec(*shape).subplots(squeeze=False) for k, shape in enumerate(rows)]
