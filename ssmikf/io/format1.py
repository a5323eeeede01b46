"""Format 1, which release 0.1.0 wrote. It is only read.

The tags and the lists of fields describe files that exist, so they never change. When the code does, give
the entry a `renamed` or an `added`, or another constructor.
"""

import math
from dataclasses import replace
from typing import Any

from ..data.frame import Frame
from ..data.record import Record, Track
from ..data.time.timeline import Timeline
from ..problem.scaling import Scaling
from ..selection.candidate import Request
from ..selection.resolve import Alternative, Rival
from ..terms import AR, Categorical, Lags, Linear, Random, Seasonal, Smooth, Trend, Varying
from ..terms.noise import Noise
from ..terms.specification import Specification
from ..terms.timed import Line
from ..terms.units import Unit
from .counts import as_fir
from .schema import Entry, Schema


def _specification(**fields: Any) -> Specification:
    """An integrator always had a linear trend."""
    return Specification(**fields, slope=bool(fields["integrated"]))


def _fir(**state: Any) -> dict[str, Any]:
    """Each rival kernel or delay becomes an alternative model, whose sizes are for inputs in the user's units."""
    spec = state["problem"]["spec"]
    units = state["problem"]["scaling"].inputs
    alternatives = []
    for name, kernel, delay, own, weight in state["selection"].pop("rivals"):
        other = replace(spec, kernels=spec.kernels | {name: kernel}, delays=spec.delays | {name: delay})
        values = state["z"] | own
        for label in values:
            owners = [each for each in units if label.startswith(f"{each}.") and label.endswith(".snr")]
            values[label] -= 2 * math.log(units[max(owners, key=len)].scale) if owners else 0.0
        alternatives.append(Alternative(other, values, weight, name))
    state["selection"]["alternatives"] = alternatives
    return state


_OBJECTS = {
    "Frame": Entry(Frame, "columns index length clock first unlabelled"),
    "Noise": Entry(Noise, "order differences ma walk seasons"),
    "Record": Entry(Record, "name output inputs exog timeline given epoch outliers weights forgotten"),
    "Request": Entry(Request, "lags kernels noise auto_noise trend initial family"),
    "Rival": Entry(Rival, "name kernel delay values weight"),
    "Scaling": Entry(Scaling, "inputs means variances effects offset output"),
    "Specification": Entry(_specification, "lags kernels noise trend initial delays settling integrated gap_costs df"),
    "Timeline": Entry(Timeline, "anchor clock step readings positions"),
    "Track": Entry(Track, "values start"),
    "Unit": Entry(Unit, "centre scale"),
}

_TERMS = {
    "AR": Entry(AR, ""),
    "Categorical": Entry(Categorical, ""),
    "Lags": Entry(Lags, "lags kernel"),
    "Line": Entry(Line, "order kernel"),
    "Linear": Entry(Linear, ""),
    "Random": Entry(Random, "neighbours"),
    "Seasonal": Entry(Seasonal, "period harmonics"),
    "Smooth": Entry(Smooth, "order kernel knots"),
    "Trend": Entry(Trend, "order kernel"),
    "Varying": Entry(Varying, "order"),
}

_RESULTS = "model z fixed retvals settings"
_ADDITIVE = f"{_RESULTS} frame terms family constant"
_STATES = {
    "FIR": Entry(_fir, f"{_RESULTS} problem request engine noise_variance selection applied continues"),
    "MultiFIR": Entry(dict, "model outputs correlated mixing channels", added={"conventions": {}}),
    "Additive": Entry(dict, _ADDITIVE),
    "CountFIR": Entry(as_fir, f"{_ADDITIVE} record tried rivals piloted"),
    "Smoother": Entry(dict, f"{_ADDITIVE} held adapted"),
}

_PARTS = {
    "problem": Entry(dict, "records spec scaling pads"),
    "selection": Entry(dict, "start rivals tried"),
    "applied": Entry(dict, "problem origin"),
    "adapted": Entry(dict, "logs z weights target roughness", added={"order": 1}),
}

SCHEMA = Schema(_OBJECTS, _TERMS, _STATES, _PARTS)
