"""Which engine runs. Each says what it can solve and the memory that it needs, and only this module chooses."""

from ..problem.convolutional import Problem
from ..problem.explicit.latent import Latent
from .base import Engine
from .dense.engine import Dense
from .explicit.laplace import solver
from .information.engine import Information
from .information.few_rows import FewRows
from .iterative.engine import Iterative
from .kalman.engine import Kalman
from .kalman.lag_axis import LagAxis
from .statespace import Statsmodels

ENGINES: dict[str, type[Engine]] = {kind.name: kind for kind in (Information, Iterative, Kalman, Dense, Statsmodels)}
MEMORY_LIMIT = 16 * 2**30
# Numbers of coefficients, for the information engine.
_SMALL = 400
_PILOTED = 550
_CHEAP = 1600
_BEARABLE = 5000


class Unsupported(ValueError, NotImplementedError):
    """The engine that was asked for cannot solve the problem."""


def engine_class(name: str, problem: Problem) -> type[Engine]:
    """Return the engine of a name. With few rows, "information" factors their side."""
    return (
        FewRows if name == "information" and not (problem.prior.pooled or FewRows.refusal(problem)) else ENGINES[name]
    )


def _suits_surrogate(problem: Problem) -> bool:
    """With few rows for its coefficients, G is too far from Toeplitz. Many short windows need fewer."""
    return len(problem.design.rows) >= (1 if problem.many_inputs else 2) * problem.design.size


def fastest(problem: Problem) -> str:
    """Return the fastest engine that suits the problem, or an exact one where that is cheap."""
    size = problem.design.size
    if Iterative.refusal(problem):  # the Kalman engine refuses whatever it does
        return "information"
    if size > _SMALL and (axis := LagAxis.of(problem)):
        quick = size > _CHEAP or 30 * axis.length * axis.states**3 < size**3
        if quick and Kalman.memory(problem) <= MEMORY_LIMIT:
            return "kalman"
    rows = len(problem.design.rows)
    if not FewRows.refusal(problem) and rows**2 * size < 2e10 and size <= 2 * _BEARABLE:
        return "information"
    # The surrogate's filter is too short to whiten a seasonal, and solves then take hundreds of steps.
    seasonal = problem.noise.seasons and size <= _BEARABLE
    if seasonal and engine_class("information", problem).memory(problem) <= MEMORY_LIMIT:
        return "information"
    if problem.by_rows and rows * size > 2e7:
        return "iterative"
    return "information" if size <= _CHEAP or (size <= _BEARABLE and not _suits_surrogate(problem)) else "iterative"


def check_support(name: str, problem: Problem) -> None:
    """Refuse an engine that cannot solve the problem."""
    pooled = problem.prior.pooled and name in ("kalman", "statsmodels")
    if needs := "a prior for each input; pass pool='none'" if pooled else ENGINES[name].refusal(problem):
        raise Unsupported(f"engine {name!r} needs {needs}")


def check_size(name: str, problem: Problem) -> None:
    """Refuse an engine that would not fit in memory."""
    if (needed := engine_class(name, problem).memory(problem)) > MEMORY_LIMIT:
        other = fastest(problem)
        raise ValueError(
            f"engine {name!r} would need about {needed / 2**30:,.0f} GB for {problem.design.size:,} coefficients and "
            f"{len(problem.design.rows):,} rows, and stops at {MEMORY_LIMIT // 2**30} GB; "
            + (f"use engine={other!r}" if other != name else "use fewer lags or rows")
        )


def make_engine(name: str, problem: Problem | Latent, noise_variance: float | None = None) -> Engine:
    """Return the named engine, or for "auto" the fastest that suits the problem."""
    if isinstance(problem, Latent):
        return solver(problem)
    chosen = fastest(problem) if name == "auto" else name
    if name != "auto":
        check_support(name, problem)
    check_size(chosen, problem)
    engine = engine_class(chosen, problem)(problem, noise_variance)
    if name == "auto" and chosen == "information" and _worth_a_pilot(problem):
        engine.pilot = Iterative(problem, noise_variance)
    return engine


def _worth_a_pilot(problem: Problem) -> bool:
    design = problem.design
    rows = len(problem.design.rows)
    if Iterative.refusal(problem) or problem.noise.seasons or not _suits_surrogate(problem):
        return False
    return design.size > _PILOTED * (2 if problem.many_inputs else 1) or (problem.by_rows and rows * design.size > 2e6)
