"""How the recursions are compiled, differentiated and given random numbers."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, event
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# The recursions are analytic, so Im f(x + i STEP) / STEP is f'(x) to rounding error.
STEP = 1e-20


class TooWide(np.linalg.LinAlgError):
    """Rounding has made a matrix indefinite."""

    def __str__(self) -> str:
        return "the prior is too wide for these data to be solved in double precision"


class _Uncollected(event.Listener):
    """Pauses the garbage collector while a recursion compiles, of which it would take a tenth."""

    paused_for = None

    def on_start(self, happening: Any) -> None:
        dispatcher = happening.data["dispatcher"]
        if gc.isenabled() and dispatcher.py_func.__module__.startswith("ssmikf."):
            gc.disable()
            self.paused_for = happening.data

    def on_end(self, happening: Any) -> None:
        if happening.data is self.paused_for:
            gc.enable()


event.register("numba:compile", _Uncollected())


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


def _on_stack(pointer: Any, rows: int, columns: int) -> Array:
    return numba.carray(pointer, (rows, columns))


def _on_heap(rows: int, columns: int, like: Array) -> Array:
    return np.empty((rows, columns), like.dtype)


def _scratch(context: Any, fixed_rows: Any, fixed_columns: Any, rows: Any, columns: Any, like: Any) -> Any:
    """In compiled code, return an empty matrix of `like`'s type.

    If `unrolled` gave both sizes it is in the caller's frame, from where it can move into registers.
    """
    matrix = numba.types.Array(like.dtype, 2, "C")
    size = len(fixed_rows) * len(fixed_columns)
    whole = numba.intp

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not size:
            return target.compile_internal(builder, _on_heap, matrix(whole, whole, like), arguments[2:])
        pointer = cgutils.alloca_once(builder, target.get_data_type(like.dtype), size=size)
        kind = matrix(numba.types.CPointer(like.dtype), whole, whole)
        return target.compile_internal(builder, _on_stack, kind, [pointer, *arguments[2:4]])

    return matrix(fixed_rows, fixed_columns, whole, whole, like), generate


scratch: Any = intrinsic(_scratch)
