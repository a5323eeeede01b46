"""One curve through scattered data."""

import math
from typing import Any

import numpy as np

from ..results.smoother import CURVE, SmootherResults
from ..terms.timed import Trend
from .additive import Additive


class Smoother(Additive):
    """A curve with a random walk as its prior: Fahrmeir's state-space smoother.

    For Gaussian data on a regular grid the curve minimizes
    ``sum of weights (y - f)² + smoothing * sum of (differences of f)²``.

    Parameters
    ----------
    endog : array_like or Series
        Rows with NaN are skipped.
    x : array_like or Series, optional
        Numbers or dates, in any order, with any spacing and ties. By default the labels of
        `endog`, or else 0, 1, ...
    order : {1, 2}
        The order of the random walk, whose start is exactly diffuse.
    kernel : str or Kernel, optional
        An SDE kernel to use instead, beside a constant.
    family, weights, exposure, trials, missing
        As for `Additive`.
    smoothing : float, optional
        By default it maximizes the likelihood.
    adaptive : bool, 1 or 2
        Let the smoothing vary along x. Its logarithm is a random walk of this order: 1, or True,
        for curves with jumps and spikes, and 2 where the roughness changes gradually.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 6, 300)
    >>> res = Smoother(np.sin(x) + 0.1 * rng.standard_normal(300), x).fit()
    >>> round(res.get_curve(1.57).estimate.item(), 1)
    1.0
    """

    _results_class = SmootherResults
    _clock = "x"

    def __init__(
        self,
        endog: Any,
        x: Any = None,
        order: int = 2,
        *,
        kernel: Any = None,
        family: str = "gaussian",
        weights: Any = None,
        exposure: Any = None,
        trials: Any = None,
        smoothing: float | None = None,
        adaptive: bool | int = False,
        missing: Any = None,
    ) -> None:
        if smoothing is not None and not (isinstance(smoothing, int | float | np.number) and 0 < smoothing < math.inf):
            raise ValueError(f"smoothing must be a positive number, not {smoothing!r}")
        if adaptive and smoothing is not None:
            raise ValueError(
                "adaptive=True estimates the smoothing of a random walk, so it takes no kernel or smoothing"
            )
        sizes = {"weights": weights, "exposure": exposure, "trials": trials}
        curve = Trend(order, kernel=kernel, adaptive=adaptive, name=CURVE)
        super().__init__(endog, [curve], family, time=x, missing=missing, **sizes)
        if smoothing is not None:
            if len(self.problem.paths) > 1:
                raise ValueError("a sum of kernels has a size for each term; set them with fix_params")
            self._held = {f"{CURVE}.ratio": self.problem.weight / smoothing}

    @property
    def adaptive(self) -> bool:
        """Whether the smoothing varies along x."""
        return self.adapted is not None

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"model": "Smoother", "held": self._held}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._held = state["held"]
