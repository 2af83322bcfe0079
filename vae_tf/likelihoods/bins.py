"""A table's columns cut into bins, and laid out as padded arrays of columns of similar size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from vae_tf.schema import Column, Marginal, Table

# The share first given to a category that training never saw.
UNSEEN_SHARE = 1e-6
# A bin's position blends its rank, which spreads out a skewed column's bulk, with its size in
# standard deviations, which keeps linear relations linear up to about the soft limit.
RANK_SHARE, SOFT_LIMIT = 0.25, 8.0


class Cells(NamedTuple):
    """Intervals of model values in rising order, and the share of the rows in each."""

    low: np.ndarray
    high: np.ndarray
    share: np.ndarray


class Bins(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    share: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    # The border with the next bin.
    edge: np.ndarray
    # Where a bin lies on a scale on which its column has about mean 0 and variance 1.
    position: np.ndarray


@dataclass(frozen=True)
class Group:
    """Each array is `[columns, bins]`, padded with bins that have no share."""

    columns: np.ndarray
    is_numeric: bool
    bins: Bins
    cells: Cells
    # The bin of each categorical column's pooled rare values, which is never put out.
    is_pooled: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.bins.share.shape


def groups_of(table: Table, most_bins: int) -> list[Group]:
    """The numeric columns, and the categorical ones in classes of like size to limit padding."""
    members: dict[int, list[int]] = {}
    for index, column in enumerate(table.modelled):
        size_class = 0 if column.marginal else max(1, -(-len(column.categories).bit_length() // 2))
        members.setdefault(size_class, []).append(index)
    return [
        _group(np.array(indices), [table.modelled[index] for index in indices], most_bins)
        for _, indices in sorted(members.items())
    ]


def _group(indices: np.ndarray, columns: list[Column], most_bins: int) -> Group:
    is_numeric = columns[0].marginal is not None
    cells = [_cells(column) for column in columns]
    bins = [_merge(part, most_bins if is_numeric else len(part.share)) for part in cells]
    stacked = Bins(*_padded(bins))
    last = (
        np.arange(stacked.share.shape[1])
        == np.array([len(part.share) - 1 for part in bins])[:, None]
    )
    stacked.edge[last | (stacked.share == 0)] = np.inf
    return Group(indices, is_numeric, stacked, Cells(*_padded(cells)), last & (not is_numeric))


def _padded(parts: list) -> list[np.ndarray]:
    size = max(len(part.share) for part in parts)

    def pad(part: NamedTuple, field: str) -> np.ndarray:
        values = getattr(part, field)
        return np.pad(values, (0, size - len(values)), "constant" if field == "share" else "edge")

    fields = parts[0]._fields
    return [np.stack([pad(part, field) for part in parts]).astype(np.float32) for field in fields]


def _cells(column: Column) -> Cells:
    marginal: Marginal | None = column.marginal
    if marginal is None:
        codes = np.arange(len(column.shares) + 1.0)
        return Cells(
            codes, codes, np.append(column.shares, max(1 - sum(column.shares), UNSEEN_SHARE))
        )
    low, high = (marginal.standardise(np.array(side)) for side in (marginal.lows, marginal.highs))
    return Cells(low, high, np.array(marginal.shares))


def _merge(cells: Cells, most_bins: int) -> Bins:
    starts = _bin_starts(cells.share, most_bins)
    share = np.add.reduceat(cells.share, starts)
    middles = (cells.low + cells.high) / 2
    mean = np.add.reduceat(cells.share * middles, starts) / share
    deviations = middles - np.repeat(mean, np.diff(starts, append=len(middles)))
    spreads = deviations**2 + (cells.high - cells.low) ** 2 / 12
    variance = np.add.reduceat(cells.share * spreads, starts) / share
    ends = np.append(starts[1:], len(middles)) - 1
    low, high = cells.low[starts], cells.high[ends]
    edge = (high + np.append(low[1:], high[-1])) / 2
    # A spike stays in its own bin when a cell with width begins or ends right at it.
    is_spike, touches = cells.low[ends] == high, edge == high
    nudge = np.maximum(np.abs(edge), 1e-3) * 1e-6
    edge = np.where(touches, np.where(is_spike, edge + nudge, edge - nudge), edge)
    normal_score = ndtri((np.cumsum(share) - share / 2).clip(1e-6, 1 - 1e-6))
    size = SOFT_LIMIT * np.arcsinh((mean - share @ mean) / SOFT_LIMIT)
    position = RANK_SHARE * normal_score + (1 - RANK_SHARE) * size
    return Bins(low, high, share, mean, variance, edge, position)


def _bin_starts(shares: np.ndarray, most_bins: int) -> np.ndarray:
    """About `most_bins` of equal weight, where the tails count extra and a heavy cell is alone."""
    if len(shares) <= most_bins:
        return np.arange(len(shares))
    tail_widths = np.diff(ndtri(np.append(0, np.cumsum(shares)).clip(1e-3, 1 - 1e-3)))
    weights = shares + tail_widths / tail_widths.sum()
    for _ in range(20):
        weights = np.minimum(weights, weights.sum() / most_bins)
    heavy = np.flatnonzero(weights > 0.99 * weights.sum() / most_bins)
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    starts = np.flatnonzero(np.diff(np.floor(middles * most_bins), prepend=-1))
    starts = np.union1d(starts, [heavy, heavy + 1])
    return starts[starts < len(shares)]
