"""Which rows go to which split.

Each row has a key: its time, a hash of its group, or a hash of its position. The largest keys are
held out, and equal keys stay together. Only those few keys are ever in memory.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vae_tf.errors import InputError

from .data_config import DataConfig
from .dataset import Split

DEFAULT_SHARE = 0.1
MAX_VALIDATION_IMAGES = 2_000
MAX_VALIDATION_ROWS = 5_000
MAX_CALIBRATION = 1_000
MAX_TEST = 10_000
# A false-alarm rate of 1% needs 99 rows; a table this large can spare them.
MIN_CALIBRATION, SPARES_CALIBRATION = 100, 500


def held_out_sizes(
    rows: int, config: DataConfig, max_validation: int, test_given: bool
) -> dict[Split, int]:
    """In the order of the keys: under a split by time, the test rows are the latest."""

    def size(share: float | None, most: int, least: int = 1) -> int:
        if share is not None:
            return max(1, round(share * rows))
        return max(least, min(most, round(DEFAULT_SHARE * rows)))

    least = MIN_CALIBRATION if rows >= SPARES_CALIBRATION else 1
    sizes: dict[Split, int] = {} if test_given else {"test": size(config.test_share, MAX_TEST)}
    sizes["calibration"] = size(config.calibration_share, MAX_CALIBRATION, least)
    sizes["validation"] = size(config.validation_share, max_validation)
    if sum(sizes.values()) >= rows:
        raise InputError(
            f"{rows} examples leave none to train on after holding out "
            f"{', '.join(f'{count} for {split}' for split, count in sizes.items())}. "
            "Give more data, or lower data.validation_share, calibration_share and test_share."
        )
    return sizes


def random_keys(values: np.ndarray, seed: int) -> np.ndarray:
    """Uniform in [0, 1), and a function of the value and the seed alone."""
    salt = np.random.SeedSequence(seed % 2**64).generate_state(1, np.uint64)
    hashes = pd.util.hash_array(pd.util.hash_array(values) ^ salt)
    return (hashes >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True)
class Borders:
    """The smallest key of each held-out split, largest first."""

    lowest: dict[Split, float]

    @classmethod
    def find(cls, keys: Iterable[np.ndarray], sizes: dict[Split, int], column: str) -> "Borders":
        distinct, counts = _largest(keys, sum(sizes.values()) + 1)
        if len(distinct) <= len(sizes):
            raise InputError(
                f"{column!r} has {len(distinct)} different values, too few to give each of "
                f"{len(sizes) + 1} splits its own. Split by another column, or at random."
            )
        lowest, start = {}, 0
        for position, (split, size) in enumerate(sizes.items()):
            spare = len(distinct) - (len(sizes) - position)
            fitting = np.searchsorted(np.cumsum(counts[start:spare]), size, side="right")
            start += max(1, int(fitting))
            lowest[split] = float(distinct[start - 1])
        return cls(lowest)

    def assign(self, keys: np.ndarray) -> dict[Split, np.ndarray]:
        """A mask for each split. A row without a key, such as a missing time, trains."""
        masks, taken = {}, np.zeros(len(keys), bool)
        for split, border in self.lowest.items():
            masks[split] = (keys >= border) & ~taken
            taken |= masks[split]
        return {"train": ~taken, **masks}


def _largest(keys: Iterable[np.ndarray], most: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest distinct keys in falling order, and how many rows have each."""
    distinct, counts = np.empty(0), np.empty(0, int)
    for block in keys:
        block = block[block >= (distinct[0] if len(distinct) == most else -np.inf)]
        distinct, where = np.unique(np.concatenate([distinct, block]), return_inverse=True)
        counts = np.bincount(where, np.concatenate([counts, np.ones(len(block))]))
        distinct, counts = distinct[-most:], counts[-most:]
    return distinct[::-1], counts[::-1]
