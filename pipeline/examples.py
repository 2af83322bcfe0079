"""An ingested split as the model takes it: model values, and the condition if there is one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from vae_tf import VAE
from vae_tf.errors import InputError
from vae_tf.schema import Table
from vae_tf.schema.codec import frame_to_model

from .dataset import Batch, Dataset, Split


class Examples(NamedTuple):
    """Pixels stay uint8, a quarter of the size, until they are inside the compiled step."""

    x: np.ndarray
    # All zero for a model that takes no condition.
    condition: np.ndarray

    def chunks(self, rows: int) -> Iterator["Examples"]:
        for start in range(0, len(self.x), rows):
            yield Examples(self.x[start : start + rows], self.condition[start : start + rows])


def examples_of(batch: Batch, model: VAE) -> Examples:
    x = batch.examples
    if isinstance(model.schema, Table):
        x = frame_to_model(x, model.schema)
    condition = np.zeros(len(x), np.int32)
    if model.classes:
        assert batch.labels is not None
        condition = pd.Index(model.classes).get_indexer(batch.labels).astype(np.int32)
        if (condition < 0).any():
            raise InputError(
                f"label {str(batch.labels[condition < 0][0])!r} is not in the training split, "
                "so the model cannot be conditioned on it"
            )
    return Examples(np.asarray(x).reshape(len(x), -1), condition)


def rows_per_batch(model: VAE, values: int = 2**22) -> int:
    """As many rows as keep the decoder's output to about this many values."""
    return max(1, values // int(np.prod(model.likelihood.feature_shape)))


def split_examples(
    dataset: Dataset, split: Split, model: VAE, at_most: int | None = None
) -> Iterator[Examples]:
    if at_most:
        return examples_of(dataset.head(split, at_most), model).chunks(rows_per_batch(model))
    return (examples_of(batch, model) for batch in dataset.batches(split, rows_per_batch(model)))
