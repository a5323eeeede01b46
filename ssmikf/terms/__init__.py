"""What is observed. The names here are the terms of an `Additive` model."""

from .covariates import Categorical, Linear, Random, Smooth
from .distributed import Lags
from .general import StateSpace
from .timed import AR, ARIMA, Seasonal, Trend, Varying

__all__ = [
    "AR",
    "ARIMA",
    "Categorical",
    "Lags",
    "Linear",
    "Random",
    "Seasonal",
    "Smooth",
    "StateSpace",
    "Trend",
    "Varying",
]
