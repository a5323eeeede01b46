"""Priors along the lag axis: SDEs, their catalogue and their discretization."""

from collections.abc import Callable
from functools import partial

from .base import Kernel, Sum
from .custom import SSMi
from .decaying import DC, SS, TC, Exp, SSMiS1, SSMiS1General, SSMiS2, SSMiS2General
from .discrete import DI, HF, DCSigned, RankOne
from .oscillating import Mode, Osc, OscRest
from .stability import Verdict
from .walks import RW1, RW2

__all__ = [
    "CATALOGUE",
    "DC",
    "DI",
    "HF",
    "RW1",
    "RW2",
    "SS",
    "TC",
    "DCSigned",
    "Exp",
    "Kernel",
    "Mode",
    "Osc",
    "OscRest",
    "RankOne",
    "SSMi",
    "SSMiS1",
    "SSMiS1General",
    "SSMiS2",
    "SSMiS2General",
    "Sum",
    "Verdict",
    "get",
]

_KINDS = TC, DC, SS, SSMiS1, SSMiS2, SSMiS1General, SSMiS2General, Exp, Osc, Mode, OscRest, DCSigned, DI, HF, RW1, RW2
CATALOGUE: dict[str, Callable[..., Kernel]] = {kind.name: kind for kind in _KINDS} | {"ss3": partial(SS, 3)}


def get(kernel: str | Kernel) -> Kernel:
    """Return the kernel that a name such as ``"tc"`` or ``"tc+ss"`` stands for."""
    if isinstance(kernel, Kernel) and kernel.outputs > 1:
        raise ValueError(f"kernel {kernel.name!r} has {kernel.outputs} rows in C, so it needs a FIR of as many outputs")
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
