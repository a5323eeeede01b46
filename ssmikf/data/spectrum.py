"""A measured frequency response, as the rows of a regression on the taps.

    w G(f) = w sum over k of g(k) exp(-2πi f k) + noise

The real parts come first and then the imaginary ones. The weights w make the noise even, so the rows are those of a
multisine with amplitudes w.
"""

from typing import Any, NamedTuple

import numpy as np

from ..kalman.compiled import Array

UNITS = {"cycles": 1.0, "radians": 2 * np.pi, "Hz": 1.0, "rad/s": 2 * np.pi}  # of a full turn
_OVERSAMPLING = 4  # for a continuous plant, the Nyquist frequency over the highest that was measured
_LONGEST = 2**22  # lags
_FEWEST = 4


class Spectrum(NamedTuple):
    """The lines of a measurement.

    Attributes
    ----------
    frequencies : ndarray
        In cycles per step, increasing.
    weights : ndarray
        Inversely proportional to the noise's sd.
    summed : bool
        Whether the plant integrates, so that the taps are the increments of its response.
    sd : float
        The user's sd times the weight, or 0 if none was given.
    """

    frequencies: Array
    weights: Array
    summed: bool = False
    sd: float = 0.0

    @property
    def excitation(self) -> Array:
        """What multiplies the transform of the taps."""
        return self.weights / (1 - np.exp(-2j * np.pi * self.frequencies)) if self.summed else self.weights

    @property
    def horizon(self) -> int:
        """How many lags the lines can tell apart. It takes the place of a record's length."""
        gaps = np.diff(np.unique(np.append(0.0, self.frequencies)))
        return max(2 * len(self.frequencies), round(1 / min(gaps[0], np.median(gaps))))

    def rows(self, response: Array) -> Array:
        """Return the weighted parts of a response. At 0 and at the Nyquist frequency there is no imaginary one."""
        weighted = self.weights * response
        return np.append(weighted.real, np.where(self.frequencies % 0.5 == 0, np.nan, weighted.imag))

    def response(self, rows: Array) -> Array:
        """Invert `rows`."""
        real, imaginary = np.nan_to_num(rows[: 2 * len(self.weights)]).reshape(2, -1)
        return (real + 1j * imaginary) / self.weights


class Measurement(NamedTuple):
    """A response and any sd at increasing frequencies in cycles per step; the step in seconds; and the names."""

    frequencies: Array
    response: Array
    sd: Array | None
    dt: float | None
    input: str
    output: str


def read_measurement(frequencies: Any, response: Any, sd: Any, unit: str | None, dt: float | None) -> Measurement:
    """Read the arguments of `FIR.from_frequency_response`."""
    names = "u", "y"
    if hasattr(frequencies, "omega"):
        system = frequencies
        if response is not None or unit is not None:
            raise ValueError("an FRD holds its response and its unit; pass it alone, or with sd= by name")
        if not system.issiso():
            raise ValueError("the FRD has several inputs or outputs; pass one pair at a time, as frd[output, input]")
        frequencies = system.omega
        response = np.ravel(system.frdata if hasattr(system, "frdata") else system.fresp)
        names = system.input_labels[0], system.output_labels[0]
        unit = "radians" if system.dt is True and dt is None else "rad/s"
        dt = system.dt if dt is None and system.dt is not True and system.dt else dt
    elif response is None:
        raise ValueError("response is required, unless frequencies is an FRD of python-control")
    unit = unit or ("cycles" if dt is None else "Hz")
    if unit not in UNITS:
        raise ValueError(f"unit must be one of {', '.join(map(repr, UNITS))}, not {unit!r}")
    if dt is not None and not 0 < dt < np.inf:
        raise ValueError(f"dt must be positive, not {dt!r}")
    frequencies, response, sd = _lines(frequencies, response, sd)
    frequencies = frequencies / UNITS[unit]
    if unit in ("Hz", "rad/s"):
        dt = 0.5 / _OVERSAMPLING / frequencies[-1] if dt is None else dt
        frequencies = frequencies * dt
    if frequencies[-1] > 0.5 + 1e-9:
        advice = "give a shorter dt, or none" if unit in ("Hz", "rad/s") else "if they are not per step, pass unit="
        raise ValueError(f"the frequencies run to {2 * frequencies[-1]:.4g} times the Nyquist frequency; {advice}")
    frequencies[frequencies > 0.5 - 1e-9] = 0.5
    if (horizon := Spectrum(frequencies, frequencies).horizon) > _LONGEST:
        raise ValueError(f"so wide a range of frequencies takes {horizon:,} lags, and the limit is {_LONGEST:,}")
    return Measurement(frequencies, response, sd, None if dt is None else float(dt), *names)


def _lines(frequencies: Any, response: Any, sd: Any) -> tuple[Array, Array, Array | None]:
    """Check the lines, drop those that say nothing, and sort the rest."""
    if np.iscomplexobj(frequencies) or np.iscomplexobj(sd):
        raise ValueError("frequencies and sd must be real; the order is frequencies, response, sd")
    frequencies = np.asarray(frequencies, float)
    response = np.ma.filled(np.asanyarray(response, complex), np.nan)
    if frequencies.ndim != 1 or response.shape != frequencies.shape or np.shape(sd) not in ((), frequencies.shape):
        shapes = ", ".join(str(np.shape(each)) for each in (frequencies, response, sd) if each is not None)
        raise ValueError(
            f"frequencies, response and any sd must be series of one length, and their shapes are {shapes}"
        )
    sizes = np.broadcast_to(np.asarray(1.0 if sd is None else sd, float), frequencies.shape)
    kept = np.flatnonzero(~np.isnan(response) & (sizes != np.inf))
    for bad, what in (
        (~((frequencies >= 0) & (frequencies < np.inf)), "frequencies must be finite and not negative"),
        (np.isinf(response), "the response must be finite, or NaN where it is unknown"),
        (~(sizes > 0), "sd must be positive"),
    ):
        if bad[kept].any():
            raise ValueError(f"{what}, and at position {kept[bad[kept].argmax()]} it is not so")
    if (count := len(np.unique(frequencies[kept]))) < _FEWEST:
        raise ValueError(f"the response is known at {count} frequencies, and a fit needs {_FEWEST}")
    if not response[kept].any():
        raise ValueError("the response is zero at every frequency")
    kept = kept[np.lexsort((response[kept].imag, response[kept].real, frequencies[kept]))]
    return frequencies[kept], response[kept], None if sd is None else sizes[kept]
