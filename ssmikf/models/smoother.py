"""One curve through scattered data."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.frame import Frame
from ..engines.base import Posterior
from ..engines.explicit.laplace import solver
from ..kalman.compiled import Array, seeded
from ..optimize.adaptive import Adapted, adapt, with_profile
from ..optimize.sweep import Sweep
from ..problem.explicit import Latent
from ..results.smoother import CURVE, SmootherResults
from ..terms.timed import Trend
from .additive import Additive

_PROFILES = 8  # draws of the local variance that the bands allow for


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
        if adaptive not in (None, 0, 1, 2):
            raise ValueError(f"adaptive must be True, False, or an order of 1 or 2, not {adaptive!r}")
        if adaptive and (kernel is not None or smoothing is not None):
            raise ValueError(
                "adaptive=True estimates the smoothing of a random walk, so it takes no kernel or smoothing"
            )
        sizes = {"weights": weights, "exposure": exposure, "trials": trials}
        super().__init__(endog, [Trend(order, kernel=kernel, name=CURVE)], family, time=x, missing=missing, **sizes)
        self.adaptive = bool(adaptive)
        self._adaptive_order = int(adaptive or 0)
        if smoothing is not None:
            if len(self._posed.paths) > 1:
                raise ValueError("a sum of kernels has a size for each term; set them with fix_params")
            self._held = {f"{CURVE}.ratio": self._posed.weight / smoothing}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "model": "Smoother",
            "held": self._held,
            "adapted": self.adaptive and self._adapted.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._held, self.adaptive = state["held"], bool(state["adapted"])
        if self.adaptive:
            self._adapted = Adapted.of(self._posed, **state["adapted"])

    def _restated(self, frame: Frame) -> Self:
        if self.adaptive:
            raise ValueError("an adaptive Smoother has a variance for each of its own intervals, so make a new one")
        return super()._restated(frame)

    @cached_property
    def _adapted(self) -> Adapted:
        space = self._posed.space
        return adapt(self._posed, Sweep(solver(self._posed), space.lower, space.upper).run().z, self._adaptive_order)

    @property
    def _problem(self) -> Latent:
        return self._adapted.problem if self.adaptive else self._posed

    @property
    def _start(self) -> Array | None:
        return self._adapted.z if self.adaptive else None

    def _others(self, centre: Any) -> Iterable[tuple[Posterior, float]]:
        rng = seeded(5)
        for _ in range(_PROFILES // 2 * self.adaptive):
            doubt = self._adapted.doubt
            change = doubt.path(rng.standard_normal(doubt.freedom), centred=True)[2]
            for sign in (-1, 1):
                logs = centre.problem.paths[0].process.profile.logs + np.clip(sign * change, -6, 6)
                yield solver(with_profile(centre.problem, logs), centre.fitted).posterior(centre.z), 1 / _PROFILES
