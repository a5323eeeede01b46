"""What is observed. The names here are the terms of an `Additive` model."""

from .additive import AR, Categorical, Lags, Linear, Random, Seasonal, Smooth, Trend, Varying

__all__ = ["AR", "Categorical", "Lags", "Linear", "Random", "Seasonal", "Smooth", "Trend", "Varying"]
