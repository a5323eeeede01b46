"""How the recursions are compiled, differentiated and given random numbers."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# The recursions are analytic, so Im f(x + i STEP) / STEP is f'(x) to rounding error.
STEP = 1e-20


def compiled(function: Function) -> Function:
    """Compile with numba, cache on disk, and let sums be vectorized."""
    options: dict[str, Any] = {"cache": True, "nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    jit = numba.njit(fastmath={"reassoc", "contract"}, **options)
    return cast(Function, jit(function))


def seeded(stream: int) -> np.random.Generator:
    """Return fixed random numbers, unrelated to those of a seed that users simulate their data with."""
    return np.random.default_rng([0x55316F, stream])


def nudged(point: Array, index: int) -> Array:
    """Return `point` with a complex step in one coordinate."""
    out = point.astype(complex)
    out[index] += STEP * 1j
    return out


def unrolled(size: int, length: int) -> tuple:
    """Return a tuple whose length tells a recursion `size` at compile time, or () to leave it open.

    Loops of known size unroll and run several times faster. That is worth a compilation of its
    own only for small sizes on long chains.
    """
    return (0,) * size if size <= 3 and length >= 5000 else ()


@intrinsic
def _stack(context: Any, rows: Any, columns: Any, like: Any) -> Any:
    """Reserve len(rows) by len(columns) numbers in the caller's frame. They are known at compile time."""

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = max(len(rows) * len(columns), 1)
        return cgutils.alloca_once(builder, target.get_data_type(like.dtype), size=size)

    return numba.types.CPointer(like.dtype)(rows, columns, like), generate


@numba.njit(inline="always")
def scratch(fixed_rows: tuple, fixed_columns: tuple, rows: int, columns: int, like: Array) -> Array:
    """Return an empty matrix of `like`'s type. If `unrolled` gave both sizes, it can live in registers."""
    if len(fixed_rows) * len(fixed_columns):
        return numba.carray(_stack(fixed_rows, fixed_columns, like), (rows, columns))  # type: ignore[call-arg]
    return np.empty((rows, columns), like.dtype)
