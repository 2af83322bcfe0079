"""The training examples in shuffled order, as a pure function of the seed and the step.

The split lies on disk, cut into shards. Each epoch deals the shards into windows and shuffles
inside each window. Data that fits one window is read once and stays in memory.
"""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from filelock import FileLock

from vae_tf import VAE
from vae_tf.schema import Images

from ..dataset import Dataset
from ..examples import Examples, split_examples
from ..folders import remove_partials, whole_file

SHARDS_PER_WINDOW = 256


class Feed:
    def __init__(self, dataset: Dataset, model: VAE, seed: int, window_megabytes: float) -> None:
        self.rows, self.seed = dataset.size("train"), seed
        self.size = math.prod(dataset.schema.shape)
        self.dtype = np.dtype(np.uint8 if isinstance(dataset.schema, Images) else np.float32)
        if isinstance(dataset.schema, Images):
            pixels = dataset.pixels("train")
            self.file, self.header_bytes = Path(str(pixels.filename)), pixels.offset
        else:
            self.file, self.header_bytes = _encoded_table(dataset, model), 0
        self.conditions = np.zeros(self.rows, np.int32)
        if model.classes:
            parts = split_examples(dataset, "train", model)
            self.conditions = np.concatenate([part.condition for part in parts])
        window_rows = window_megabytes * 2**20 / (self.size * self.dtype.itemsize)
        self.shard_rows = max(1, int(window_rows / SHARDS_PER_WINDOW))
        self.shards = math.ceil(self.rows / self.shard_rows)
        self.windows = math.ceil(self.rows / max(window_rows, 1))
        self._stream: Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]] = iter(())
        self._window = (np.empty(0), np.empty(0), np.empty(0, int))

    def seek(self, position: int) -> None:
        """Moves to the `position`-th example of the endless shuffled sequence."""
        epoch, skip = divmod(position, self.rows)
        ends = np.cumsum([len(self._rows_of(epoch, index)) for index in range(self.windows)])
        index = int(np.searchsorted(ends, skip, side="right"))
        self._stream = self._windows_from(epoch * self.windows + index)
        x, conditions, order = next(self._stream)
        self._window = (x, conditions, order[skip - (ends[index - 1] if index else 0) :])

    def take(self, count: int) -> Examples:
        parts = []
        while count:
            x, conditions, order = self._window
            if not len(order):
                self._window = next(self._stream)
                continue
            parts.append((x[order[:count]], conditions[order[:count]]))
            self._window = (x, conditions, order[count:])
            count -= len(parts[-1][0])
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))

    def _windows_from(self, number: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        if self.windows == 1:
            whole = self._read(0)
            windows: Iterator = iter(lambda: whole, None)
        else:
            types = [tf.as_dtype(self.dtype), tf.int32]
            stream = tf.data.Dataset.counter(number).map(
                lambda number: tuple(tf.numpy_function(self._read, [number], types))
            )
            windows = stream.prefetch(1).as_numpy_iterator()
        for current, (x, conditions) in enumerate(windows, number):
            yield x, conditions, np.random.default_rng([self.seed, 1, current]).permutation(len(x))

    def _shards_of(self, epoch: int, index: int) -> np.ndarray:
        dealt = np.random.default_rng([self.seed, 0, epoch]).permutation(self.shards)
        return np.sort(dealt[index :: self.windows])

    def _rows_of(self, epoch: int, index: int) -> np.ndarray:
        starts = self._shards_of(epoch, index) * self.shard_rows
        rows = (starts[:, None] + np.arange(self.shard_rows)).ravel()
        return rows[rows < self.rows]

    def _read(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows_of(*divmod(int(number), self.windows))
        x = np.empty((len(rows), self.size), self.dtype)
        with self.file.open("rb") as file:
            for start in range(0, len(rows), self.shard_rows):
                file.seek(self.header_bytes + int(rows[start]) * x[0].nbytes)
                file.readinto(x[start : start + self.shard_rows].data)
        return x, self.conditions[rows]


def _encoded_table(dataset: Dataset, model: VAE) -> Path:
    """The training split as float32 model values, written once beside the ingested data."""
    # A model that started from another run's weights has that run's scales and categories.
    key = hashlib.sha256(model.schema.model_dump_json().encode()).hexdigest()[:16]
    final = dataset.folder / f"train.{key}.float32"
    if not final.exists():
        with FileLock(dataset.folder / ".lock"):
            remove_partials(dataset.folder)
            if not final.exists():
                with whole_file(final) as partial, partial.open("wb") as file:
                    for part in split_examples(dataset, "train", model):
                        file.write(part.x.tobytes())
    return final
