"""The FIR of a panel."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..data.conventions import Conventions
from ..data.frame import Frame
from ..data.panel import Panel
from ..data.time.reach import in_steps
from ..kalman.compiled import Array
from ..problem.explicit.latent import OUTCOME, SIZE
from ..problem.explicit.panel import REACH, UNIT, History, frame_of, pose_panel, standing_alone
from ..results.panel import PanelResults
from ..selection.forms.panel import choose_panel
from ..selection.request import read_request
from ..terms.families import FAMILIES, size_name, size_of
from ..terms.specification import choice
from .additive import Additive
from .base import EngineModel

# The arguments of `FIR` that a panel takes only at their defaults.
_PLAIN = {
    "engine": "auto",
    "noise_variance": "profile",
    "between": None,
    "aggregate": None,
    "pool": "auto",
    "nonlinear": None,
    "predictor": "auto",
    "period": None,
}


class PanelFIR(Additive):
    """What `FIR` returns when it is given `groups`. The units share the response, and each has its own constant."""

    _results_class = PanelResults

    def __init__(
        self,
        endog: Any,
        inputs: Any,
        lags: Any = "auto",
        *,
        groups: Any,
        kernel: Any = "auto",
        noise: Any = "auto",
        trend: str = "c",
        seasonal: Any = None,
        exog: Any = None,
        initial: str = "auto",
        family: str = "gaussian",
        missing: Any = None,
        **options: Any,
    ) -> None:
        self.family = choice(family, ("gaussian", *FAMILIES), "with groups, family")
        choice(trend, ("c", "ct", "level"), "with groups, trend")
        choice(initial, ("auto", "nw", "pw"), "with groups, initial")
        sizes = size_of(FAMILIES.get(family), **{k: options.pop(k, None) for k in ("weights", "exposure", "trials")})
        for name, value in options.items():
            if name not in _PLAIN:
                raise TypeError(f"FIR has no argument {name!r}")
            if value and value not in (_PLAIN[name], "none"):
                raise ValueError(f"groups does not go with {name}={value!r}; give the units to FIR.from_records")
        panel = Panel.read(endog, inputs, exog, groups, sizes, Conventions.parse(missing))
        lags = in_steps(panel.conventions.by_level(lags), panel.timeline)
        kernel = panel.conventions.by_level(kernel)
        self.request = read_request(list(panel.inputs), lags, kernel, noise, trend, seasonal, initial, family)
        if self.request.listed:
            raise ValueError("with groups, lags must be consecutive")
        self._open(panel)
        for name, history in self.histories.items():
            if initial != "pw" and not (np.abs(np.diff(history.table)) > 0).any():
                raise ValueError(f"input {name!r} is constant in each unit, so it says nothing about a response")
        self._settle(*choose_panel(panel, self.histories, self.request)[:4])

    def _open(self, panel: Panel) -> None:
        self.panel = panel
        self.conventions = panel.conventions
        self.histories = {name: History(panel, name) for name in panel.inputs}

    def _settle(self, spec: Any, tails: Any, engine: Any, values: dict[str, float]) -> None:
        self._choices = {"spec": spec, "tails": tails, "values": values}
        if engine:
            self._engine = engine
        family = FAMILIES.get(self.family)
        self.problem = engine.problem if engine else pose_panel(self.panel, self.histories, spec, tails, family)
        self.adapted = None
        self._held = {f"{UNIT}.ratio": self.problem.diffuse}  # type: ignore[attr-defined]
        EngineModel.__init__(self, self.problem.frame.numbers(OUTCOME), self.problem.name)

    def _state(self) -> dict[str, Any]:
        return {"model": "PanelFIR", "panel": self.panel, "request": self.request} | self._choices

    def _restore(self, state: dict[str, Any]) -> None:
        self.request = state["request"]
        self.family = self.request.family
        self._open(state["panel"])
        self._settle(state["spec"], state["tails"], None, state["values"])

    def _with_panel(self, panel: Panel) -> "PanelFIR":
        """Return the model with the same choices for other rows."""
        model = object.__new__(type(self))
        model._restore(self._state() | {"panel": panel})
        return model

    def _with_outcome(self, values: Array, afresh: bool) -> "PanelFIR":
        panel = replace(self.panel, output=pd.Series(values, self.panel.output.index, name=self.panel.output.name))
        if not afresh:
            return self._with_panel(panel)
        model = object.__new__(type(self))
        model.request = self.request
        model.family = self.family
        model._open(panel)
        model._settle(*choose_panel(panel, model.histories, self.request)[:4])
        return model

    def alone(self, panel: Panel) -> Frame:
        """Return the rows of another panel, to which the fit is applied."""
        problem: Any = self.problem
        return standing_alone(panel, self._choices["spec"], self._choices["tails"], problem)

    @property
    def _start(self) -> Array:
        return np.array([self._choices["values"][name] for name in self.param_names])

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs."""
        return list(self.panel.inputs)

    @property
    def lags(self) -> dict[str, range]:
        """Each input's window."""
        return dict(self._choices["spec"].lags)

    def _results(self, z: Array, optimum: Any = None) -> Any:
        results = super()._results(z, optimum)
        for finding in results.findings if optimum and self.request.automatic else ():
            if finding.grave:
                warnings.warn(finding.text, stacklevel=3)
        return results

    def ahead(self, steps: int, inputs: Any, exog: Any, size: dict[str, Any]) -> Frame:
        """Return the rows that a forecast of so many `steps` predicts."""
        time = self.problem.regressors.time
        most = (REACH - 1) * int(time.labels[-1] - time.labels[0])
        if not isinstance(steps, int | np.integer) or not 1 <= steps <= most:
            raise ValueError(f"steps must be a whole number from 1 to {most:,}, not {steps!r}")
        rows = self.panel.ahead(steps)
        sizes = size_of(self.problem.family, **size)
        if sizes is None and self.problem.family and np.ndim(sizes := self.panel.sizes):
            raise ValueError(f"the rows beyond the sample need {size_name(self.problem.family)}=")
        longer = self.panel.continued(inputs, exog, rows)
        histories = {name: History(longer, name) for name in longer.inputs}
        for name, history in histories.items():  # the backcast must stay the one that was fitted
            history.backwards = self.histories[name].backwards
            history.means = self.histories[name].means
        frame = frame_of(longer, histories, self._choices["spec"], self._choices["tails"], rows)
        return frame.updated(SIZE, np.asarray(self.panel.sized(sizes, rows)))
