"""The FIR of complex signals, such as those of a radio channel at baseband."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import signal

from ..data.alignment import align
from ..data.conventions import Conventions
from ..data.parts import complex_values, input_parts, is_complex, output_parts, part_names
from ..data.values.columns import Column, split_columns
from ..results.measurements.complex import ComplexFIRResults

_OPTIONS = "kernel", "noise", "trend", "initial", "engine", "pool", "period"


class ComplexFIR:
    """What `FIR` returns for complex signals. The taps are complex too.

    Attributes
    ----------
    parts : FIR
        The real model behind it, with a record for each part of the output and two responses for each input.
    phases : dict of float
        The angle by which each input was turned for that model.
    """

    def __init__(
        self, from_records: Callable, endog: Any, inputs: Any, lags: Any = "auto", *, exog: Any = None, **options: Any
    ) -> None:
        if unknown := [name for name, value in options.items() if name not in _OPTIONS and value is not None]:
            raise ValueError(
                f"complex signals do not go with {unknown[0]}; they take lags, exog, {', '.join(_OPTIONS)}"
            )
        output, *others = split_columns(endog, "y")
        if others:
            raise ValueError("a complex endog must be one series; fit each output by itself")
        if not is_complex(endog):
            raise ValueError(
                f"an input or regressor is complex and {output.name!r} is not; give its parts as two real columns"
            )
        _refuse_real(output)
        if inputs is None:
            raise ValueError("inputs are required")
        columns = split_columns(inputs, "u")
        self.phases = {column.name: _phase(output, column) for column in columns}
        regressors = input_parts([] if exog is None else split_columns(exog, "x"), {})
        records = list(zip(output_parts(output), input_parts(columns, self.phases), regressors))
        settings = {name: _for_parts(value) for name, value in options.items() if value is not None}
        self.parts = from_records(records, _for_parts(lags), missing="none", predictor=False, **settings)

    @property
    def endog_names(self) -> str:
        """The output's name."""
        return self.parts.endog_names

    def fit(self, **options: Any) -> ComplexFIRResults:
        """Estimate the hyperparameters. `options` are those of `FIR.fit`."""
        return ComplexFIRResults(self, self.parts.fit(**options))

    @classmethod
    def _restored(cls, state: dict[str, Any], channels: dict[str, Any]) -> ComplexFIRResults:
        model = object.__new__(cls)
        model.phases = state["phases"]
        model.parts = channels["parts"].model
        return ComplexFIRResults(model, channels["parts"])


def _refuse_real(output: Column) -> None:
    """Refuse values along one line. The other part would have no noise, and so make the bands too narrow."""
    y = complex_values(output)
    y = y[~np.isnan(y)]
    y = y - y.mean() if len(y) else y
    if y.any() and abs(np.sum((y := y / np.abs(y).max()) ** 2)) > (1 - 1e-10) * np.sum(np.abs(y) ** 2):
        raise ValueError(f"{output.name!r} is real but for one phase; pass it as real numbers, as by .real")


def _for_parts(setting: Any) -> Any:
    """Let a dict by input stand for both parts of each."""
    if not isinstance(setting, Mapping):
        return setting
    return {part: value for name, value in setting.items() for part in part_names(name)}


def _phase(output: Column, column: Column) -> float:
    """Return the angle that makes the strongest taps most nearly real, so that no result depends on the phase."""
    trusted = Conventions.parse("none")
    records = [align(*pair, conventions=trusted) for pair in zip(output_parts(output), input_parts([column], {}))]
    y = np.array([1, 1j]) @ [record.output for record in records]
    u = np.array([1, 1j]) @ [record.inputs[part_names(column.name)[0]].window(0, len(y), np.nan) for record in records]
    y, u = (np.nan_to_num(each - np.nanmean(each)) for each in (y, u))
    products = signal.correlate(y / (np.abs(y).max() or 1), u / (np.abs(u).max() or 1))
    angle = np.angle(np.sum(products**2 * np.abs(products) ** 2)) / 2
    peak = products[np.abs(products).argmax()]
    return float(angle + np.pi * ((peak * np.exp(-1j * angle)).real < 0))
