"""Whether every response that an SDE's kernel allows is absolutely integrable.

By Corollary 3.1 it is enough that the double integral of |C P(t, s) C'| be finite. That integral
is at most (∫|C exp(At)| dt)² ∫|B(t)|² dt, with equality for one state.
"""

from typing import NamedTuple

import numpy as np

from ..kalman import covariance
from .sde import SDE, discretize


class Verdict(NamedTuple):
    """A kernel's stability.

    Attributes
    ----------
    status : {"stable", "not stable", "undecided"}
    reason : str
    """

    status: str
    reason: str

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def judge(sde: SDE) -> Verdict:
    """Return the verdict on an SDE with real entries."""
    drift = np.asarray(sde.A).real
    slowest = -np.linalg.eigvals(drift).real.max()
    if slowest <= 1e-12 * np.abs(drift).max():
        if _persists(sde):
            return Verdict(
                "not stable",
                "A has a mode that does not decay, and the prior variance does not die away; "
                "such a prior suits an integrating plant",
            )
        return Verdict("undecided", "A is not stable, so Proposition 3.1 does not apply")
    ratio = _tail_ratio(sde)
    sampled = ", judging by its values up to t = 1e12" if callable(sde.B) else ""
    if ratio < 0.98:
        return Verdict("stable", f"A is stable and B(t) is square integrable{sampled} (Corollary 3.1, part 1)")
    if len(drift) == 1 and ratio > 0.9999:
        return Verdict("not stable", f"B(t) is not square integrable{sampled} (Corollary 3.1, part 3)")
    if not callable(sde.B) and _persists(sde):
        return Verdict("not stable", "B does not fade, so the prior variance does not die away")
    return Verdict("undecided", "B(t) is not clearly square integrable, and Corollary 3.1 then gives no answer")


def _tail_ratio(sde: SDE) -> float:
    """Return the factor by which the integral of |B|² falls from one late octave of t to the next."""
    times = 2.0 ** np.linspace(30, 40, 1000, endpoint=False)
    with np.errstate(over="ignore", invalid="ignore"):
        values = sde.B(times) if callable(sde.B) else np.asarray(sde.B)[None]
        energy = (np.abs(values) ** 2).sum(axis=(1, 2)) * np.exp(-2 * sde.fade.real * times) * times
        early, late = energy.reshape(2, -1).sum(axis=1)
        return 0.0 if late == 0 else float(np.nan_to_num((late / early) ** 0.2, nan=np.inf))


def _persists(sde: SDE) -> bool:
    """Return whether the prior variance is as large late as it is earlier."""
    rates = np.abs(np.linalg.eigvals(np.asarray(sde.A).real).real)
    rates = np.append(rates, abs(sde.fade))
    length = 2 * int(np.clip(20 / rates[rates > 1e-12].min(initial=1.0), 100, 50_000))
    early, late = covariance.variances(discretize(sde, length)).reshape(2, -1).sum(axis=1)
    return not late <= 0.5 * early
