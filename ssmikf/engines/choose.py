"""Which engine runs, and the sizes past which each refuses."""

from ..problem.convolutional import Problem
from ..problem.explicit import Latent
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
_SMALL, _SCOUTED, _CHEAP, _BEARABLE = 400, 550, 1600, 5000  # coefficients, for the information engine


def _few_rows(problem: Problem) -> bool:
    design = problem.design
    return len(design.rows) < 0.6 * design.size and design.weights is None and not design.on_knots


def _by_rows(problem: Problem) -> bool:
    """Return whether the information engine must write Z out."""
    return not problem.noise.autoregressive or problem.design.weights is not None or problem.design.irregular


def _suits_surrogate(problem: Problem) -> bool:
    """With few rows for its coefficients, G is too far from Toeplitz. Many short windows need fewer."""
    return len(problem.design.rows) >= (1 if problem.crowded else 2) * problem.design.size


def memory(name: str, problem: Problem) -> int:
    """Return roughly the bytes that an engine would need."""
    design = problem.design
    size, rows, span = design.size + problem.noise.order, len(design.rows), int(design.rows[-1] - design.rows[0] + 1)
    if name in ("kalman", "statsmodels") and (axis := LagAxis.of(problem)):
        return 8 * axis.length * (axis.states + 1) ** 2 * (4 if name == "kalman" else 12)
    numbers = {
        "information": 4 * size**2 + 6 * rows * size
        if _few_rows(problem)
        else 10 * size**2 + 8 * size * rows * _by_rows(problem),
        "iterative": 100 * size + 20 * span,
        "kalman": 0,  # it does not apply, and will say so
        "dense": 5 * (rows + size) ** 2,
        "statsmodels": 6 * span * size**2,
    }
    return 8 * numbers[name]


def fastest(problem: Problem) -> str:
    """Return the fastest engine that suits the problem, or an exact one where that is cheap."""
    size = problem.design.size
    if problem.design.on_knots or problem.design.irregular:
        return "information"
    if size > _SMALL and (axis := LagAxis.of(problem)):
        quick = size > _CHEAP or 30 * axis.length * axis.states**3 < size**3
        if quick and memory("kalman", problem) <= MEMORY_LIMIT:
            return "kalman"
    rows = len(problem.design.rows)
    if problem.design.weights is not None or (_few_rows(problem) and rows**2 * size < 2e10 and size <= 2 * _BEARABLE):
        return "information"
    # The surrogate's filter is too short to whiten a seasonal, and solves then take hundreds of steps.
    if problem.noise.seasons and size <= _BEARABLE and memory("information", problem) <= MEMORY_LIMIT:
        return "information"
    if _by_rows(problem) and rows * size > 2e7:
        return "iterative"
    return "information" if size <= _CHEAP or (size <= _BEARABLE and not _suits_surrogate(problem)) else "iterative"


def check_size(name: str, problem: Problem) -> None:
    """Refuse an engine that would not fit in memory."""
    if (needed := memory(name, problem)) > MEMORY_LIMIT:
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
    if chosen == "iterative" and problem.design.on_knots:
        raise ValueError("engine 'iterative' needs a coefficient for every lag; name it when the model is made")
    if chosen in ("iterative", "kalman") and problem.design.irregular:
        raise ValueError(f"engine {name!r} takes neither a list of lags nor periods of unequal length")
    check_size(chosen, problem)
    engine = (FewRows if chosen == "information" and _few_rows(problem) else ENGINES[chosen])(problem, noise_variance)
    if name == "auto" and chosen == "information" and _worth_scouting(problem):
        engine.scout = Iterative(problem, noise_variance)
    return engine


def _worth_scouting(problem: Problem) -> bool:
    design, rows = problem.design, len(problem.design.rows)
    if design.on_knots or design.weights is not None or problem.noise.seasons or not _suits_surrogate(problem):
        return False
    if design.irregular:
        return False
    return design.size > _SCOUTED * (2 if problem.crowded else 1) or (_by_rows(problem) and rows * design.size > 2e6)
