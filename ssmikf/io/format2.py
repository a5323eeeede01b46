"""Format 2, which is written and read.

Every field of a listed class or state must be listed here. Once files of this format are frozen in the
tests, its tags and fields stay as they are, and a further field is listed as `optional`.
"""

from ..data.conventions import Conventions
from ..data.curves import Curve
from ..data.frame import Frame
from ..data.panel import Panel
from ..data.record import Forgetting, Record, Track
from ..data.spectrum import Spectrum
from ..data.time.periods import Periods
from ..data.time.timeline import Timeline
from ..data.values.codes import Extent
from ..posterior.inference.sandwich import Sandwich
from ..problem.explicit.panel import Tails
from ..problem.scaling import Scaling
from ..selection.candidate import Request
from ..selection.resolve import Alternative, Rival
from ..terms import AR, ARIMA, Categorical, Lags, Linear, Random, Seasonal, Smooth, StateSpace, Trend, Varying
from ..terms.noise import Noise
from ..terms.regimes import LevelLags
from ..terms.specification import Branch, Past, Specification
from ..terms.timed import Line
from ..terms.units import Unit
from .counts import as_fir
from .schema import Entry, Schema

_OBJECTS = {
    "frame": Entry(Frame, "columns index length clock first unlabelled conventions"),
    "noise": Entry(Noise, "order differences ma walk seasons"),
    "record": Entry(
        Record,
        "name output inputs exog timeline given epoch outliers weights forgotten conventions periods constant means "
        "forgetting spectrum",
        optional="constant means forgetting spectrum",
    ),
    "spectrum": Entry(Spectrum, "frequencies weights summed sd"),
    "forgetting": Entry(Forgetting, "factor present"),
    "conventions": Entry(
        Conventions,
        "codes trusted between aggregate levels extents periods coded constants curves period",
        optional="constants curves period",
    ),
    "curve": Entry(Curve, "names knots values reference covariance"),
    "extent": Entry(Extent, "low high varied"),
    "periods_of": Entry(Periods, "stamps back irregular"),
    "request": Entry(
        Request,
        "lags kernels noise auto_noise trend initial family listed predictor",
        added={"start": {}, "earliest": 0},
        optional="predictor",
    ),
    "alternative": Entry(Alternative, "spec values odds input"),
    "rival": Entry(Rival, "name kernel delay values weight"),
    "branch": Entry(Branch, "kernel delay length spacing offset carrier"),
    "panel": Entry(Panel, "output inputs exog sizes labels conventions"),
    "tails": Entry(Tails, "variances memory"),
    "past": Entry(Past, "level transient"),
    "sandwich": Entry(Sandwich, "maxlags groups use_correction"),
    "scaling": Entry(Scaling, "inputs means variances effects offset output weight", optional="weight"),
    "specification": Entry(
        Specification,
        "lags kernels noise trend initial delays settling integrated gap_costs df "
        "branches pasts slope shifts cycles floor listed own",
        optional="own",
    ),
    "timeline": Entry(Timeline, "anchor clock step readings positions"),
    "track": Entry(Track, "values start"),
    "unit": Entry(Unit, "centre scale"),
}

_TERMS = {
    "AR": Entry(AR, ""),
    "ARIMA": Entry(ARIMA, "order"),
    "Categorical": Entry(Categorical, ""),
    "Lags": Entry(Lags, "lags kernel"),
    "LevelLags": Entry(LevelLags, "lags kernel source level"),
    "Line": Entry(Line, "order kernel adaptive", optional="adaptive"),
    "Linear": Entry(Linear, ""),
    "Random": Entry(Random, "neighbours"),
    "Seasonal": Entry(Seasonal, "period harmonics"),
    "Smooth": Entry(Smooth, "order kernel knots"),
    "StateSpace": Entry(StateSpace, "transition design shocks start"),
    "Trend": Entry(Trend, "order kernel adaptive", optional="adaptive"),
    "Varying": Entry(Varying, "order adaptive", optional="adaptive"),
}

_RESULTS = "model z fixed retvals settings sandwich"
_ADDITIVE = f"{_RESULTS} frame terms family constant"
_STATES = {
    "FIR": Entry(
        dict, f"{_RESULTS} problem request engine noise_variance selection applied continues", optional="sandwich"
    ),
    **dict.fromkeys(["MultiFIR", "JointFIR"], Entry(dict, "model outputs correlated mixing channels conventions")),
    "ComplexFIR": Entry(dict, "model phases channels"),
    "Additive": Entry(dict, f"{_ADDITIVE} adapted applied_to", optional="adapted applied_to sandwich"),
    "CountFIR": Entry(as_fir, f"{_ADDITIVE} record tried rivals piloted", optional="sandwich"),
    "Smoother": Entry(dict, f"{_ADDITIVE} held adapted applied_to", optional="applied_to sandwich"),
    "PanelFIR": Entry(dict, f"{_RESULTS} panel request spec tails values applied_to", optional="applied_to"),
}

_PARTS = {
    "problem": Entry(dict, "records spec scaling pads"),
    "selection": Entry(dict, "start alternatives tried"),
    "applied": Entry(dict, "problem origin initial_rows", optional="initial_rows"),
    "adapted": Entry(dict, "logs z weights target roughness order", optional="order"),
}

SCHEMA = Schema(_OBJECTS, _TERMS, _STATES, _PARTS)
