"""Which engine runs, and the sizes past which each refuses."""

from ..terms.problem import Problem
from .base import Engine
from .dense import Dense
from .information import Information
from .statespace import Statsmodels

ENGINES: dict[str, type[Engine]] = {kind.name: kind for kind in (Information, Dense, Statsmodels)}
MEMORY_LIMIT = 8 * 2**30


def memory(name: str, problem: Problem) -> int:
    """Return roughly the bytes that an engine would need."""
    design = problem.design
    size, rows = design.size + problem.noise.order, len(design.rows)
    numbers = {
        "information": 10 * size**2,
        "dense": 5 * (rows + size) ** 2,
        "statsmodels": 6 * int(design.rows[-1] - design.rows[0] + 1) * size**2,
    }
    return 8 * numbers[name]


def check_size(name: str, problem: Problem) -> None:
    """Refuse an engine that would not fit in memory."""
    if (needed := memory(name, problem)) > MEMORY_LIMIT:
        others = [other for other in ENGINES if memory(other, problem) <= MEMORY_LIMIT]
        raise ValueError(
            f"engine {name!r} would need about {needed / 2**30:,.0f} GB for {problem.design.size:,} coefficients and "
            f"{len(problem.design.rows):,} rows, and stops at {MEMORY_LIMIT // 2**30} GB; "
            + (f"use engine={others[0]!r}" if others else "use fewer lags")
        )


def make_engine(name: str, problem: Problem, noise_variance: float | None = None) -> Engine:
    """Return the named engine, or for "auto" the fastest that suits the problem."""
    name = "information" if name == "auto" else name
    check_size(name, problem)
    return ENGINES[name](problem, noise_variance)
