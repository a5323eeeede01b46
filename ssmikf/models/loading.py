"""Opening saved results."""

import os
from collections.abc import Iterable
from typing import Any

from ..io import storage
from ..kernels import Kernel
from .additive import Additive
from .complex import ComplexFIR
from .fir import FIR
from .joint import JointFIR
from .outputs import MultiFIR
from .panel import PanelFIR
from .smoother import Smoother

_MODELS: dict[str, Any] = {
    kind.__name__: kind for kind in (FIR, Additive, Smoother, MultiFIR, JointFIR, PanelFIR, ComplexFIR)
}


def load(path: str | os.PathLike, kernels: Iterable[Kernel] = ()) -> Any:
    """Open the results that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    kernels : list of Kernel
        Any kernels of your own that the model uses. They are matched by name.

    Returns
    -------
    results
        Of the class that was saved.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(400)
    >>> y = np.convolve(u, 0.3 * 0.7 ** np.arange(30))[:400] + 0.05 * rng.standard_normal(400)
    >>> FIR(y, u, 20, kernel="tc", noise="white").fit().save("model.nc")
    >>> round(load("model.nc").get_gain().estimate.item(), 1)
    1.0
    """
    return _restored(storage.read(path, {kernel.name: kernel for kernel in kernels}))


def _restored(state: dict[str, Any]) -> Any:
    kind = _MODELS[state["model"]]
    if "channels" in state:
        return kind._restored(state, {name: _restored(each) for name, each in state["channels"].items()})
    return kind._restored(state)
