"""Priors along the lag axis: SDEs, their catalogue and their discretization."""

from collections.abc import Callable

from .base import Kernel, Sum
from .decaying import DC, SS, TC, SSMiS1, SSMiS2

__all__ = ["CATALOGUE", "DC", "SS", "TC", "Kernel", "SSMiS1", "SSMiS2", "Sum", "get"]

CATALOGUE: dict[str, Callable[..., Kernel]] = {kind.name: kind for kind in (TC, DC, SS, SSMiS1, SSMiS2)}


def get(kernel: str | Kernel) -> Kernel:
    """Return the kernel that a name such as ``"tc"`` or ``"tc+ss"`` stands for."""
    if isinstance(kernel, Kernel):
        return kernel
    if not isinstance(kernel, str):
        raise TypeError(f"a kernel is a name or an object from ssmikf.kernels, not {kernel!r}")
    names = [name.strip().lower() for name in kernel.split("+")]
    for name in names:
        if name not in CATALOGUE:
            raise ValueError(f"unknown kernel {name!r}; choose from {', '.join(CATALOGUE)}")
    parts = [CATALOGUE[name]() for name in names]
    return parts[0] if len(parts) == 1 else Sum(*parts)
