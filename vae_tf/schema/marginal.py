"""A numeric column's distribution, as a histogram that holds no rare raw value."""

from statistics import NormalDist
from typing import Self

import numpy as np

from vae_tf.settings import Settings

# A value is stored only if at least this many training rows share it.
MIN_COUNT = 5
MAX_DECIMALS = 12
# Fewer different values could share a factor by chance.
FEWEST_FOR_STEP = 12
MAX_SPIKES = 1000
# Evenly spaced normal scores, so that cells get finer towards both tails.
CELL_QUANTILES = np.array([NormalDist().cdf(score) for score in np.linspace(-4, 4, 129)])


class Marginal(Settings):
    """Cells in rising order, each with a uniform density. A spike's cell has no width."""

    center: float
    spread: float
    # Digits after the point that the source uses; negative for multiples of 10, 100, ...
    decimals: int | None
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    shares: tuple[float, ...]
    # All values are multiples of this many of their last digit, like 25 for 3750 and 3775.
    step: int = 1

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / self.spread

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """From finite float64 training values; a random 100,000 of them are plenty."""
        values = np.sort(values)
        decimals = _decimals(values)
        step, values = _step(values, decimals), _fenced(values)
        starts, is_spike = _cut_into_cells(values)
        counts = np.diff(starts, append=len(values))
        means = np.where(is_spike, values[starts], np.add.reduceat(values, starts) / counts)
        # Every border is a mean of several rows, or a value that several rows share.
        between = np.where(
            is_spike[:-1],
            means[:-1],
            np.where(is_spike[1:], means[1:], (means[:-1] + means[1:]) / 2),
        )
        lowest = min(values[:MIN_COUNT].mean(), means[0])
        highest = max(values[-MIN_COUNT:].mean(), means[-1])
        lows = np.where(is_spike, means, np.append(lowest, between))
        highs = np.where(is_spike, means, np.append(between, highest))
        return cls(
            center=float(means[np.searchsorted(starts, len(values) // 2, side="right") - 1]),
            spread=float(values.std()) or 1.0,
            decimals=decimals,
            step=step,
            lows=tuple(lows),
            highs=tuple(highs),
            shares=tuple(counts / len(values)),
        )


def _fenced(values: np.ndarray) -> np.ndarray:
    """Pulls in the few farthest values, so that a stray 99999 neither sets the scale nor shows."""
    if len(values) < 4 * MIN_COUNT:
        return values
    low, middle, high = values[[MIN_COUNT - 1, len(values) // 2, -MIN_COUNT]]
    return values.clip(low - (middle - low), high + (high - middle))


def _cut_into_cells(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts in the sorted values, and whether it is a spike."""
    total = len(values)
    _, firsts, counts = np.unique(values, return_index=True, return_counts=True)
    spikes = counts >= max(MIN_COUNT, total / MAX_SPIKES)
    spike_starts, spike_ends = firsts[spikes], (firsts + counts)[spikes]
    wanted = firsts[np.searchsorted(firsts, CELL_QUANTILES * total).clip(max=len(firsts) - 1)]
    starts: list[int] = []
    for gap_start, gap_end in zip([0, *spike_ends], [*spike_starts, total], strict=True):
        # A gap with too few rows for a cell of its own joins the spike beside it.
        if gap_end - gap_start >= MIN_COUNT:
            starts.append(gap_start)
            for cut in wanted[(wanted > gap_start) & (wanted <= gap_end - MIN_COUNT)]:
                if cut - starts[-1] >= MIN_COUNT:
                    starts.append(cut)
    cells = (
        np.union1d(starts, spike_starts).astype(int) if starts or spikes.any() else np.array([0])
    )
    return cells, np.isin(cells, spike_starts)


def _decimals(values: np.ndarray) -> int | None:
    for decimals in range(-3, MAX_DECIMALS + 1):
        # A few values rule out most counts.
        parts = (values[:: len(values) // 16 + 1], values)
        if all(
            np.all(np.abs(part.round(decimals) - part) <= 1e-14 * np.abs(part)) for part in parts
        ):
            return decimals
    return None


def _step(values: np.ndarray, decimals: int | None) -> int:
    if decimals is None:
        return 1
    digits = np.unique(np.round(values * 10.0**decimals))
    is_telling = len(digits) >= FEWEST_FOR_STEP and np.abs(digits).max() < 2**53
    return int(np.gcd.reduce(digits.astype(np.int64))) if is_telling else 1
