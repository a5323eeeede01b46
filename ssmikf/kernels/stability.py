"""Whether every response that an SDE's kernel allows is absolutely integrable.

For stable A, condition (15) holds exactly when the part of B(t) that C observes is square integrable.
That is enough, as the double integral of |C P(t, s) C'| in (16) is at most ∫ (∫|C exp(At) B(δ)| dt)² dδ.
It is needed, as h(t) = exp(iωt) in (15) asks that ∫|C (iω - A)⁻¹ B(δ)|² dδ be finite, for every ω.
At ω = 0 that integral is (17), which so decides alone for a kernel that is nowhere negative.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..kalman import covariance
from ..kalman.compiled import Array
from .sde import SDE, discretize

_ROUNDING = 1e-10  # a relative size below which a direction counts as absent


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


def worst(verdicts: list[Verdict]) -> Verdict:
    """Return the least stable of some verdicts."""
    return min(verdicts, key=lambda verdict: ["not stable", "undecided", "stable"].index(verdict.status))


def judge(sde: SDE) -> Verdict:
    """Return the verdict on an SDE with real entries."""
    if np.ndim(sde.C) > 1:
        return worst([judge(sde._replace(C=row)) for row in sde.C])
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
        reason = f"A is stable, and what C observes of B(t) is square integrable{sampled}"
        return Verdict("stable", f"{reason} (Corollary 3.1, part 1)")
    if ratio <= 0.9999:
        return Verdict("undecided", f"B(t) is not clearly square integrable{sampled}")
    fault = f"B(t) is not square integrable{sampled}" if callable(sde.B) else "B does not fade"
    if len(drift) == 1:
        return Verdict("not stable", f"{fault} (Corollary 3.1, part 3)")
    driven = covariance.matrix(discretize(sde._replace(O=np.zeros_like(drift)), 200))
    if driven.min() >= -_ROUNDING * driven.max():
        return Verdict("not stable", f"{fault}, so the integral (17) diverges (Corollary 3.1, part 2)")
    return Verdict("not stable", f"{fault}, so condition (15) fails for a sinusoid h")


def _observed(sde: SDE) -> Array:
    """Return orthonormal rows that span C, CA, CA², ...: the states that show in the output."""
    drift = np.asarray(sde.A).real
    basis = linalg.orth(np.atleast_2d(sde.C).real.T, _ROUNDING)
    for _ in drift:
        basis = linalg.orth(np.hstack([basis, drift.T @ basis / np.abs(drift).max()]), _ROUNDING)
    return basis.T


def _tail_ratio(sde: SDE) -> float:
    """Return the factor by which the integral of the observed |B|² falls from one late octave of t to the next."""
    times = 2.0 ** np.linspace(30, 40, 1000, endpoint=False)
    with np.errstate(over="ignore", invalid="ignore"):
        values = sde.B(times) if callable(sde.B) else np.asarray(sde.B)[None]
        whole, seen = ((np.abs(each) ** 2).sum(axis=(1, 2)) for each in (values, _observed(sde) @ values))
        energy = np.where(seen < _ROUNDING**2 * whole, 0.0, seen) * np.exp(-2 * sde.fade.real * times) * times
        early, late = energy.reshape(2, -1).sum(axis=1)
        return 0.0 if late == 0 else float(np.nan_to_num((late / early) ** 0.2, nan=np.inf))


def _persists(sde: SDE) -> bool:
    """Return whether the prior variance is as large late as it is earlier."""
    rates = np.abs(np.linalg.eigvals(np.asarray(sde.A).real).real)
    rates = np.append(rates, abs(sde.fade))
    length = 2 * int(np.clip(20 / rates[rates > 1e-12].min(initial=1.0), 100, 50_000))
    early, late = covariance.variances(discretize(sde, length)).reshape(2, -1).sum(axis=1)
    return not late <= 0.5 * early
