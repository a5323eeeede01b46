"""Draw responses from several priors into a picture. Needs matplotlib."""

import sys

from matplotlib.figure import Figure

from ssmikf import kernels

PRIORS = [
    kernels.Exp(beta=0.06),
    kernels.SS(beta=0.035),
    kernels.SSMiS2(beta=0.05),
    kernels.TC(beta=0.1),
    kernels.DC(alpha=0.05, delta=0.4),
    kernels.DI(beta=0.1),
    kernels.HF(beta=0.1),
    kernels.Osc(alpha=0.04, delta=0.005, omega=0.5),
    kernels.OscRest(alpha=0.05, gamma=0.2, omega=0.3),
    kernels.Exp(beta=0.02) + kernels.TC(beta=0.4),
    kernels.RW1(gamma=10),
    kernels.RW2(gamma=10),
]

figure = Figure(figsize=(10, 6), layout="constrained")
for axes, kernel in zip(figure.subplots(4, 3, sharex=True).flat, PRIORS):
    axes.axhline(0, color="0.7", linewidth=0.6)
    axes.plot(range(1, 81), kernel.draw(80, 3, rng=3).T, linewidth=1)
    axes.set_title(repr(kernel), fontsize=9)
    axes.set_yticks([])
figure.supxlabel("lag")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "prior_draws.png", dpi=90)
