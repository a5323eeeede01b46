"""What each kernel costs at the paper's size, and what oscillating ones gain on lightly damped systems."""

import numpy as np
from threadpoolctl import threadpool_limits
from timing import machine, seconds

import ssmikf
from ssmikf import databank, kernels

threadpool_limits(1)
print(machine())
y, u, lags, *_ = databank.experiment("D3")
print(f"\n{'likelihood and gradient':28}{'ms':>7}{'x TC':>7}")
first = None
for kernel, initial in [*((name, "pw") for name in kernels.CATALOGUE), ("tc", "nw"), ("tc", "auto"), ("tc", "est")]:
    model = ssmikf.FIR(y, u, lags, kernel=kernel, noise="white", trend="n", initial=initial)
    params = model.start_params
    model.score(params)
    time = seconds(lambda: model.score(params), 0.3)[0]  # noqa: B023
    first = first or time
    print(f"{f'{kernel}, {initial}':28}{1e3 * time:7.2f}{time / first:7.1f}")

rng, k, errors = np.random.default_rng(0), np.arange(500), {"tc": [], "dc": [], "osc": [], "osc-rest": []}
for _ in range(100):
    g = rng.uniform(0.93, 0.98) ** k * np.sin(rng.uniform(0.3, 2) * k)
    u = rng.standard_normal(899)
    y = np.convolve(u, g, "valid")
    y += y.std() / 3**0.5 * rng.standard_normal(400)
    for kernel, found in errors.items():
        estimate = ssmikf.FIR(y, u[499:], range(1, 101), kernel=kernel, noise="white").fit().impulse_responses(100)
        found.append(np.linalg.norm(estimate - g[:101]) / np.linalg.norm(g[:101]))
print(f"\n{'100 lightly damped systems':28}{'mean':>7}{'worst':>7}")
for kernel, found in errors.items():
    print(f"{kernel:28}{np.mean(found):7.1%}{np.max(found):7.1%}")
