"""An export's signatures, called on NumPy arrays of any length."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from vae_tf.errors import InputError
from vae_tf.parallel import in_parallel
from vae_tf.serving.manifest import Manifest

Arrays = dict[str, np.ndarray]

# How many rows a signature takes at once, as a share of the manifest's `batch_rows`.
BATCH_SHARES = {"encode": 8, "decode": 4, "reconstruct": 4, "impute": 1 / 8, "impute_draw": 1 / 8}
TABLE_EXPLAIN_SHARE = 1 / 32
# Compiling takes a second or two, which this many batches repay.
BATCHES_TO_COMPILE = 48


class Calls:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, Manifest.read(folder)
        self.schema = self.manifest.data
        self.saved_model = tf.saved_model.load(str(folder))
        self._full_batches: dict[str, int] = {}

    def call(self, signature: str, inputs: Arrays, **scalars: Any) -> Arrays:
        """A signature on any number of rows, in batches."""
        rows, size = count_rows(inputs), self._batch_rows(signature)
        if not rows:
            raise InputError("the input has no rows")
        done = self._full_batches[signature] = self._full_batches.get(signature, 0) + rows // size
        can_compile = done >= BATCHES_TO_COMPILE and signature in self.saved_model.compiled
        batches = []
        for start in range(0, rows, size):
            if scalars.get("seed"):
                scalars["seed"] = generator(scalars["seed"]).integers(1, 2**31, dtype=np.int32)
            batches.append(select(inputs, slice(start, start + size)) | scalars)

        def run(batch: Arrays) -> Arrays:
            # Only full batches, as XLA compiles anew for every size.
            return self.run(signature, batch, can_compile and count_rows(batch) == size)

        # A batch is small enough for one core's cache, and so too small to keep several busy.
        return joined(in_parallel(run, batches)) if len(batches) > 1 else run(batches[0])

    def call_on_gaps(self, signature: str, inputs: Arrays, **scalars: Any) -> Arrays:
        """As `call` for the imputing signatures, sparing them the rows that are complete."""
        gaps = (is_gap(part) for name, part in inputs.items() if name != "condition")
        gappy = np.any([gap.any(axis=tuple(range(1, gap.ndim))) for gap in gaps], axis=0)
        gappy[:1] = True
        outputs = self.call(signature, select(inputs, gappy), **scalars)
        for name, filled in outputs.items():
            outputs[name] = inputs[name.rpartition("__")[2]].copy()
            outputs[name][gappy] = filled
        return outputs

    def run(self, signature: str, inputs: Mapping[str, Any], compiled: bool = False) -> Arrays:
        """One call of a signature."""
        tensors = {name: tf.constant(part) for name, part in inputs.items()}
        try:
            if compiled:
                outputs = self.saved_model.compiled[signature](tensors)
            else:
                outputs = self.saved_model.signatures[signature](**tensors)
        except tf.errors.InvalidArgumentError as error:
            # The signatures' own refusals; anything else is a fault of ours.
            refusal = error.message.partition("assertion failed: [")[2].partition("]")[0]
            raise InputError(refusal) if refusal else error from None
        return {name: _to_numpy(tensor) for name, tensor in outputs.items()}

    def _batch_rows(self, signature: str) -> int:
        explains_table = signature == "explain" and self.schema.type == "table"
        share = TABLE_EXPLAIN_SHARE if explains_table else BATCH_SHARES.get(signature, 1)
        return max(1, int(share * self.manifest.batch_rows))


def count_rows(inputs: Arrays) -> int:
    return len(next(iter(inputs.values())))


def select(inputs: Arrays, rows: np.ndarray | slice) -> Arrays:
    return {name: part[rows] for name, part in inputs.items()}


def joined(batches: Iterable[Arrays]) -> Arrays:
    parts = list(batches)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def is_gap(values: np.ndarray) -> np.ndarray:
    return values == "" if values.dtype == object else np.isnan(values)


def generator(seed: int) -> np.random.Generator:
    if seed < 0:
        raise InputError(f"a seed must not be negative, as {seed} is")
    return np.random.default_rng(seed)


def _to_numpy(tensor: tf.Tensor) -> np.ndarray:
    if tensor.dtype != tf.string:
        return tensor.numpy()
    codes, distinct = pd.factorize(tensor.numpy())
    return np.array([word.decode() for word in distinct], object)[codes]
