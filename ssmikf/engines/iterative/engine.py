"""Any input and any number of lags, by conjugate gradients.

A solve is dear, so the hyperparameters are not tuned on solves. Each solve is an expansion point for the
surrogate, which gets the data under which its own likelihood has the true value and gradient there. The search
maximizes that cheap likelihood and expands again where it ends.
"""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from ...data.record import Track
from ...kalman import covariance
from ...kalman.compiled import Array, seeded
from ...kalman.factor import Factor
from ...problem.convolutional import Problem
from ...terms.prior import Block
from ..base import REGULAR, Engine, Evaluation, Expansion, Posterior, Shifted
from ..information.moments import Moments
from .krylov import dot
from .posterior import Probed
from .preconditioned import Probes, System
from .products import Products
from .spectra import Whittle
from .surrogate import Surrogate

_NUDGE = 1e-4
_SHORT = 600  # lags whose covariance is cheap to write out
_FEW_PROBES = 8000  # coefficients beyond which the first probes are all
_LONG = 4000  # lags over which Whittle's likelihood is quicker than the filter
_DETERMINED = 1000  # the least log-determinant at which it can be trusted


class Iterative(Engine):
    """Conjugate gradients with FFT products, preconditioned by a Kalman smoother."""

    name = "iterative"
    direct = False

    def __init__(self, problem: Problem, noise_variance: float | None = None) -> None:
        super().__init__(problem, noise_variance)
        self._guide: list[Array] | None = None
        self._statistics: tuple[Products, list[Surrogate]] | None = None
        self._last: Local | None = None

    @classmethod
    def refusal(cls, problem: Problem) -> str | None:
        if problem.design.on_knots:
            return "a coefficient for every lag; name it when the model is made"
        if problem.prior.pooled:
            return "a prior for each input; pass pool='none'"
        if problem.design.irregular:
            return REGULAR
        if problem.design.weights is not None:
            return "rows of equal precision; weights and family='t' need the 'information' engine"
        return None

    @classmethod
    def memory(cls, problem: Problem) -> int:
        return 8 * (100 * problem.width + 20 * problem.design.extent)

    def variant(self, problem: Problem) -> "Iterative":
        engine = super().variant(problem)
        last = self._last
        same = problem.prior is self.problem.prior and problem.design.size > _FEW_PROBES
        engine._last = last.on(problem) if last and same else None
        return engine

    def statistics(self, z: Array) -> tuple[Products, list[Surrogate]]:
        """Return G and its surrogates at the noise parameters in `z`."""
        noise = z[self.problem.noise_index]
        if self._statistics is None or not np.array_equal(self._statistics[0].z, noise):
            self._statistics = None
            products = Products(self.problem.design, self.problem.noise, noise.copy())
            self._statistics = products, [Surrogate(products, span, products.polynomial) for span in products.lagged]
        return self._statistics

    def approximate(self, z: Array, rough: bool = False) -> "Local":
        last = self._last
        if last is None or not np.array_equal(last.z, z) or last.rough > rough:
            self._last = last = None  # free its memory first
            self._last = last = Local(self, z.copy(), rough, self._guide)
            self._guide = last.data
        return last

    def expansion(self, z: Array) -> Expansion | None:
        blocks = self.problem.design.columns[: len(self.problem.prior.blocks)]
        if max(where.stop - where.start for where in blocks) > _SHORT:
            return None
        near = self.approximate(z)

        @cache
        def own(k: int) -> Array:
            scale = near.surrogates[k].scale
            return scale * near.system.smoothers[k].solve(np.diag(scale))

        @cache
        def carried(k: int) -> Array:
            columns = np.zeros((self.problem.design.size, len(own(k))))
            columns[blocks[k]] = np.eye(len(own(k))) - covariance.multiply(near.system.chains[k], own(k))
            return columns

        return Expansion(near.exact, near.residual, near.logdet, near.pull, own, carried)

    def evaluate(self, z: Array) -> Evaluation:
        return self.posterior(z).evaluation

    def differentiate(self, z: Array, free: Array | None = None) -> Evaluation:
        return self.approximate(z).differentiate(z, free)

    def posterior(self, z: Array) -> Posterior:
        return self.approximate(z).exact


class Local(Engine):
    """The surrogate's likelihood and posterior, which are the true ones at `z`.

    If `rough`, it is solved loosely and has no probes. `guide` is the data of an earlier one.
    """

    name = "iterative"

    def __init__(self, engine: Iterative, z: Array, rough: bool, guide: list[Array] | None) -> None:
        super().__init__(engine.problem, engine.noise_variance)
        problem = engine.problem
        self.z = z
        self.rough = rough
        self.coarse = engine.coarse
        self.warm = engine.warm
        products, self.surrogates = engine.statistics(z)
        self.system = system = System(products, self.surrogates, problem.prior.chains(z))
        white = self._solve(guide)
        self.mean = system.color(white)[0]
        self.pull = pull = products.border[-1, :-1] - products(self.mean[None])[0]
        penalty = white[0, : products.random] @ white[0, : products.random]
        self.residual = products.border[-1, -1] - self.mean @ (products.border[-1, :-1] + pull) + penalty
        self.data = [s.observation(self.mean[where], pull[where]) for s, where in zip(self.surrogates, system.blocks)]
        self._seen: list[dict[bytes, Array]] = [{} for _ in self.data]
        self._noises: dict[bytes, Array] = {}

    def on(self, problem: Problem) -> "Local":
        """Return the same for a problem that differs only in the lags that it reports."""
        local = self.variant(problem)
        vars(local).pop("exact", None)
        return local

    def _solve(self, guide: list[Array] | None) -> Array:
        system = self.system
        design = self.problem.design
        rhs = system.pull_back(system.products.border[-1:, :-1])
        total = system.products.border[-1, -1]
        start = np.zeros_like(rhs)
        left = rhs
        if guide is not None:
            for k, (where, data) in enumerate(zip(system.blocks, guide)):
                start[:, where] = system.smoothed(k, data[None])
            left = rhs - system.multiply(start)
        unexplained = total - dot(start, rhs + left)
        # The error's squared norm, in noise variances, bounds that of any linear function in posterior sd.
        allowed = 1 + 3e-3 * design.size if self.rough else 1e-3 + 2e-6 * design.size

        def enough(explained: Array, _: Array) -> Array:
            scale = self.noise_variance or np.maximum((unexplained - explained) / design.dof, self.problem.floor)
            return np.maximum(allowed * scale, 1e-15 * total)

        return start + system.solve(left, enough)

    @cached_property
    def _batches(self) -> tuple[Probes, np.random.Generator]:
        """The same random numbers at every expansion point, so that the search sees a smooth function."""
        rng = seeded(0)
        return self.system.probe(rng, int(np.clip(40_000 // self.problem.design.size, 1, 16))), rng

    @cached_property
    def _all_probes(self) -> Probes:
        """A poor surrogate makes noisy probes, and on a small problem more are cheap."""
        size = self.problem.design.size
        (first, rng) = self._batches
        wanted = min(first.spreads.mean() / 4, 400_000 / size, 128) // len(first.spreads)
        count = int(wanted) - 1 if wanted >= 4 and size <= _FEW_PROBES and not self.coarse else 0
        batches = [first, *(self.system.probe(rng, len(first.spreads)) for _ in range(count))]
        return Probes(*map(np.concatenate, zip(*batches)))

    @property
    def probes(self) -> Probes:
        """Those that guide the search."""
        return self._batches[0] if self.warm else self._all_probes

    @property
    def logdet(self) -> float:
        """The log-determinants of the likelihood at `z`."""
        return float(self.system.rough_logdet + self._all_probes.logdets.mean() + self._noise_at_z[1])

    @cached_property
    def exact(self) -> Probed:
        """The posterior at `z`."""
        probes = self._all_probes
        error = (probes.spreads.mean() / len(probes.spreads)) ** 0.5 / 2
        evaluation = self.likelihood(self.residual, self.logdet)._replace(error=error)
        return Probed(self.problem, self.z, evaluation, self.mean, self.system, probes)

    def _moments_of(self, theta: Array, data: bool) -> Moments:
        """Return the statistics of the one series y - Z θ, or without `data` of -Z θ."""
        design = self.problem.design
        low = self.system.products.low
        high = self.system.products.high
        series = data * design.target.window(low, high) - design.apply(theta[:, None], low, high)[:, 0]
        return Moments(replace(design, spans=[], flat=0, target=Track(series, low)), self.problem.noise)

    @cached_property
    def _moments(self) -> Moments:
        return self._moments_of(self.mean, data=True)

    def _noise(self, z: Array) -> Array:
        """Return the residuals' whitened sum of squares, and log|Σe|."""
        if self.problem.noise.white:
            return np.zeros(2)
        key = z[self.problem.noise_index].tobytes()
        if key not in self._noises:
            whitened = self._moments.whitened(z[self.problem.noise_index])
            self._noises[key] = np.array([whitened.gram.item(), whitened.logdet])
        return self._noises[key]

    @cached_property
    def _noise_at_z(self) -> Array:
        return self._noise(self.z)

    def groups(self, free: Array) -> list[Array]:
        return self.problem.by_input(free) if self.problem.many_inputs else [free]

    def _shared(self, block: Block) -> bool:
        """A transient that many inputs share is dear and tells little about any, so it stays as it is at `z`."""
        return len(block.input_names) > 1 and self.problem.many_inputs

    @property
    def _quick(self) -> bool:
        """Whether Whittle's likelihood may stand in for the filter's."""
        return self.rough or self.coarse or self.warm

    @cached_property
    def _whittles(self) -> dict[int, tuple[Whittle, Array]]:
        """Whittle's likelihood for each block that it suits, and what scales it to the filter's at `z`."""
        found: dict[int, tuple[Whittle, Array]] = {}
        sharp = not all(hyper.grid for part in self.problem.prior.components for hyper in part.hypers)
        if sharp and not (self.coarse or self.warm):
            return found  # the peak of a kernel's frequency may be too narrow for a scan by spectrogram to find
        for k, (surrogate, block) in enumerate(zip(self.surrogates, self.problem.prior.blocks)):
            if surrogate.length >= _LONG and (self._quick or surrogate.uneven):
                whittle = Whittle(surrogate, block, self.data[k])
                exact = self._filtered(k, self.z)
                ratios = exact / (whittle(self.z) + 1e-300)
                if exact[1] > _DETERMINED and abs(ratios[0] - 1) < 0.5 and abs(ratios[1] - 1) < 0.1:
                    found[k] = whittle, ratios
        return found

    @property
    def radius(self) -> float:
        """How far from `z` it is to be believed. A linear correction to Whittle's likelihood does not carry far."""
        return 1.5 if self._whittles and self._quick and not self.rough else np.inf

    def _filtered(self, k: int, z: Array) -> Array:
        """Return one surrogate's sum of squares and log-determinant."""
        return np.array(self.surrogates[k].run(self.problem.prior.blocks[k].alone(z), self.data[k])[:2])

    def _modelled(self, k: int, z: Array) -> Array:
        """Return what the search takes for those two."""
        if k not in self._whittles:
            return self._filtered(k, z)
        whittle, ratios = self._whittles[k]
        return (whittle(z) * ratios if self._quick else self._filtered(k, z)) + [0.0, whittle.detail(z)]

    @cached_property
    def _whittle_slopes(self) -> Array:
        """What takes the gradients of the modelled ones to the filter's, which the probes correct."""
        slopes = np.zeros((2, len(self.z)))
        for k, (whittle, _) in () if self.rough else self._whittles.items():
            block = self.problem.prior.blocks[k]
            for index in () if self._shared(block) else block.indices:
                step = self.problem.space.steps[index] / 10
                z = self.z + step * np.eye(len(self.z))[index]
                slopes[:, index] += (self._filtered(k, z) - self._modelled(k, z) + [0.0, whittle.detail(self.z)]) / step
        return slopes

    def _blocks(self, z: Array) -> Array:
        """Return the sums of squares and log-determinants of all blocks, added up."""
        total = np.zeros(2)
        for k, (block, seen) in enumerate(zip(self.problem.prior.blocks, self._seen)):
            key = b"" if self._shared(block) else z[block.indices].tobytes()
            if key not in seen:
                seen[key] = self._modelled(k, z)
            total += seen[key]
        return total

    @cached_property
    def _offsets(self) -> Array:
        """What takes the surrogate's sum of squares and log-determinant to the true ones at `z`."""
        logdet = self.system.rough_logdet + (self.system.equalized if self.rough else self.probes.logdets.mean())
        return np.array([self.residual - self._noise_at_z[0], logdet]) - self._blocks(self.z)

    @cached_property
    def _slopes(self) -> Array:
        """The gradient of what the surrogate's log-determinant leaves out."""
        first = self.problem.noise_index.start
        if self.rough:
            return np.append(np.zeros(first), self._noise_slopes())
        system = self.system
        white = np.vstack(self.probes[:2])
        taps = system.color(white)
        exact, rough = np.vsplit(taps, 2)
        pulls = np.vstack([system.products(exact), system.rough_gram(rough)])
        plain = self._quick and self._whittles
        noise = self._plain_noise_slopes(exact) if plain else self._noise_slopes(taps, pulls)
        return np.append(self._prior_slopes(white, taps, pulls), noise)

    @property
    def _nudged_noises(self) -> Array:
        """The noise's parameters, with each in turn nudged."""
        noise = self.z[self.problem.noise_index]
        return noise + _NUDGE * np.eye(len(noise))

    def _plain_noise_slopes(self, draws: Array) -> Array:
        """Return d log|M| = E[θ' dG θ] by exact draws alone. That is quick, and close enough to rank long responses."""
        points = [self.z[self.problem.noise_index], *self._nudged_noises]
        each = (self._moments_of(draw, data=False) for draw in draws if len(points) > 1)
        squares = np.reshape([[moments.whitened(z).gram.item() for z in points] for moments in each], (-1, len(points)))
        return (squares[:, 1:] - squares[:, :1]).sum(axis=0) / len(draws) / _NUDGE

    def _noise_slopes(self, taps: Array | None = None, pulls: Array | None = None) -> Array:
        """Return the surrogate's d log|M|. Draws correct it by E[θ' dG θ], the exact ones' less the surrogate's."""
        system = self.system
        problem = self.problem
        slopes = np.zeros(problem.noise_parameters)
        for k, moved in enumerate(self._nudged_noises):
            polynomial = problem.noise.polynomial(moved)
            news = [
                Surrogate(system.products, span, polynomial, old.order)
                for span, old in zip(system.products.lagged, self.surrogates)
            ]
            for new, old, chain in zip(news, self.surrogates, system.chains):
                slopes[k] += new.run(chain)[1] - old.run(chain)[1]
            if taps is not None and pulls is not None:
                exact, rough = np.vsplit(taps, 2)
                slopes[k] += dot(
                    exact, Products(problem.design, problem.noise, moved)(exact) - pulls[: len(exact)]
                ).mean()
                for new, where in zip(news, system.blocks):
                    slopes[k] -= dot(rough[:, where], new.multiply(rough[:, where]) - pulls[len(exact) :, where]).mean()
        return slopes / _NUDGE

    def _prior_slopes(self, white: Array, taps: Array, pulls: Array) -> Array:
        """Return the rest of the gradient, from the paired draws w, their θ = L w, and G θ or Ĝ θ."""
        system = self.system
        problem = self.problem
        slopes = np.zeros(problem.noise_index.start)
        # d log|M| = 2 E[(G L w)' dL w] for w ~ N(0, M⁻¹), and likewise for the surrogate. That is noisy
        # where G is large. But a part L x of dL w adds -2 E[w'x] and a constant, so the smoother splits one off.
        for k, step in enumerate(problem.space.steps[: problem.noise_index.start] / 100):
            z = self.z + step * np.eye(len(self.z))[k]
            for b, (block, where) in enumerate(zip(problem.prior.blocks, system.blocks)):
                if k in block.indices and not self._shared(block):
                    factor = Factor.of(block.alone(z))
                    change = factor.color_rows(white[:, where]) - taps[:, where]
                    split = system.smoothed(b, self.surrogates[b].scale * change)
                    terms = dot(pulls[:, where], change - system.factors[b].color_rows(split)) - dot(
                        white[:, where], split
                    )
                    slopes[k] += 2 * np.subtract(*terms.reshape(2, -1)).mean() / step
        return slopes

    def evaluate(self, z: Array) -> Evaluation:
        # Far from `z`, neither a linear correction nor a vanishing residual is to be believed.
        move = np.tanh(z - self.z)
        residual, logdet = self._blocks(z) + self._noise(z) + self._offsets + self._whittle_slopes @ move
        logdet += self._slopes @ move
        return self.likelihood(max(residual, self.residual / 100), logdet)

    def posterior(self, z: Array) -> Posterior:
        mean = self.mean.copy()
        blocks = self.problem.prior.blocks
        for where, surrogate, block, data in zip(self.system.blocks, self.surrogates, blocks, self.data):
            if not (self._shared(block) or np.array_equal(z[block.indices], self.z[block.indices])):
                chain = block.alone(z)
                factor = Factor.of(chain)
                pull = surrogate.scale * surrogate.run(chain, keep=1)[2].solve(data[None])
                mean[where] = factor.color_rows(factor.pull_back_rows(pull))[0]
        return Shifted(self.exact, self.problem, z, self.evaluate(z), mean)
