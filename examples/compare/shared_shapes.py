"""When a correlated prior helps: four outputs whose responses share more or less of one shape."""

import numpy as np
from scipy import signal
from threadpoolctl import threadpool_limits

import ssmikf

threadpool_limits(1)
prior, sizes = ssmikf.kernels.DC(alpha=0.1, delta=0.5), np.array([[1], [-0.5], [0.3], [0.2]])
print("| shared variance | independent: error, coverage | correlated |\n|---|---|---|")
for shared in 1.0, 0.9, 0.5, 0.0:
    scores = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        g = sizes * (shared**0.5 * prior.draw(40, rng=rng) + (1 - shared) ** 0.5 * prior.draw(40, 4, rng=rng))
        u = rng.standard_normal(339)
        y = signal.fftconvolve(u[None], g, "valid", axes=1).T + rng.standard_normal((300, 4))
        for correlated in False, True:
            res = ssmikf.FIR(y, u[39:], 39, kernel="dc", noise="white", correlated=correlated).fit()
            bands = res.get_impulse_response().isel(input=0)
            error = np.linalg.norm(bands.estimate - g, axis=1) / np.linalg.norm(g, axis=1)
            scores.append([error.mean(), ((bands.lower <= g) & (g <= bands.upper)).mean()])
    cells = [f"{error:.0%}, {covered:.0%}" for error, covered in np.reshape(scores, (-1, 2, 2)).mean(axis=0)]
    print(f"| {shared:.0%} | {' | '.join(cells)} |")
