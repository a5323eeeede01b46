"""Whether a response changed within the record: a CUSUM test on blocks of rows.

Block b gives a score c(b), the products of its innovations with the input at each lag. A change at some row makes
the scores before it point one way and those after it the other. With weights a(b) that contrast the two sides,

    Q = sum over b ≠ b' of a(b) a(b') c(b)·c(b')

has mean zero if nothing changed. Its variance and skew are those under random signs of the blocks, so they rest on no
model of the noise or the input.
"""

from collections.abc import Mapping

import numpy as np
from scipy import fft, special

from ..data.record import Track
from ..engines.base import Posterior
from ..kalman.compiled import Array
from ..problem.convolution import convolve
from .checks import Finding
from .responses import Response

_BLOCKS = 64
_SHORTEST = 6  # rows of a block
_FEWEST = 24  # blocks
_SPLITS = 15
_MOST_LAGS = 1024
_CHANCE = 1e-3
_NOTABLE = 0.15  # the size of the change, over that of the response


def check_change(posterior: Posterior, errors: Array, responses: Mapping[str, Response]) -> list[Finding]:
    """Test each input's response for a change, given standard normal innovations at the rows that are used."""
    problem = posterior.problem
    design = problem.design
    count = min(_BLOCKS, len(errors) // _SHORTEST)
    if count < _FEWEST or problem.records[0].periods is not None:
        return []
    width = -(-design.extent // count)
    count = -(-design.extent // width)
    low = int(design.rows[0])
    seen, left = np.zeros((2, count, width))
    seen.flat[design.rows - low] = 1.0
    left.flat[design.rows - low] = errors * posterior.evaluation.scale**0.5
    whitening = problem.noise.polynomial(posterior.z[problem.noise_index])[:, None]
    tracks = {block.input: span.track for block, span in zip(problem.prior.blocks, design.spans)}
    findings = []
    for name, response in responses.items():
        lags, taps = _alive(problem.taps(name)(posterior.mean), response.lags)
        first = low - lags[-1]
        series = convolve(tracks[name].window(first - len(whitening) + 1, low + seen.size - lags[0]), whitening)[:, 0]
        fitted = convolve(series, taps[:, None]).reshape(seen.shape)
        # A level of each block's own keeps a drift from passing for a response.
        pair = np.array([left, fitted * seen])
        pair -= seen * pair.sum(axis=2, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1)
        # A change of gain is best seen along the fitted output, and any other over all lags.
        scores = np.einsum("kbt,bt->kb", pair, pair[1])[..., None], _products(Track(series, first), pair, lags, low)
        chance, split = min(_contrast(each[0], each[1], seen.sum(axis=1)) for each in scores)
        if (chance := chance * len(scores) * len(responses)) < _CHANCE:
            row = low + split * width
            which = int(design.starts.searchsorted(row, "right")) - 1
            label = problem.records[which].labels(np.array([row - design.starts[which]])).astype(str)[0]
            where = f"row {label}" + f" of record {which + 1}" * (len(design.starts) > 1)
            text = (
                f"The response to {name} changes within the record, around {where} (p = {max(chance, 1e-300):.1g}), "
                "so its estimate is an average. Fit the parts apart, or track it by append(..., forgetting=)."
            )
            findings.append(Finding(name, "change", False, text))
    return findings


def _alive(taps: Array, window: range) -> tuple[range, Array]:
    """Return the lags that hold nearly all of a response's energy, with some more after them, and their taps."""
    energy = np.cumsum(taps**2)
    start, stop = energy.searchsorted(energy[-1] * np.array([0.001, 0.99]))
    kept = slice(max(start - 2, 0), start + min(3 * (stop - start) // 2 + 8, _MOST_LAGS))
    return window[kept], taps[kept]


def _products(series: Track, blocks: Array, lags: range, low: int) -> Array:
    """Return the products with a series at each lag, for blocks of shape (k, count, width) from row `low` on."""
    _, count, width = blocks.shape
    length = width + len(lags) - 1
    values = series.window(low - lags[-1], low + count * width - lags[0])
    frames = np.lib.stride_tricks.sliding_window_view(values, length)[::width]
    size = fft.next_fast_len(length, real=True)
    return fft.irfft(fft.rfft(frames, size) * fft.rfft(blocks, size).conj(), size)[..., : len(lags)]


def _contrast(scores: Array, fitted: Array, rows: Array) -> tuple[float, int]:
    """Return the p-value of a notable change, by Bonferroni's rule, and the block at which it is likeliest.

    `fitted` has the scores that the fitted output would give in place of the innovations.
    """
    products = np.einsum("bi,ci->bc", scores, scores)
    np.fill_diagonal(products, 0.0)
    splits = np.arange(1, _SPLITS + 1) * len(rows) // (_SPLITS + 1)
    before = np.arange(len(rows)) < splits[:, None]
    counts = np.maximum([before @ rows, ~before @ rows], 1)[..., None]
    weights = before / counts[0] - ~before / counts[1]
    terms = weights[:, :, None] * weights[:, None] * products
    statistics = terms.sum(axis=(1, 2))
    sd = np.sqrt(2 * np.einsum("kij,kij->k", terms, terms)) + 1e-300
    terms /= sd[:, None, None]
    # The chi-square of the same skew, which is at most that of one degree of freedom.
    df = 8 / np.clip(8 * np.einsum("kij,kij->k", terms @ terms, terms), 0.1, 8**0.5) ** 2
    chances = special.chdtrc(df, np.maximum(df + statistics / sd * np.sqrt(2 * df), 0))
    chances[statistics < np.sum((_NOTABLE * fitted.sum(axis=0) / rows.sum()) ** 2)] = 1.0
    return _SPLITS * float(chances.min()), int(splits[np.argmax(statistics * counts.prod(axis=0)[:, 0])])
