"""A table's raw values to model values and back, in TensorFlow so that exports hold it.

Model values are float32 `[rows, columns]` with NaN for missing: a number standardised in float64,
and a category as its index, with one more index for all rare and unseen values.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
import tensorflow as tf

from vae_tf.schema.description import Column, Table

# Standard deviations; farther values are held here so that their squares stay finite.
FARTHEST = 1e15
HASH_BUCKETS = 2**62


class Codec:
    """Raw values travel as two matrices: the numeric columns as float64, and the others as text."""

    def __init__(self, table: Table) -> None:
        columns = table.modelled
        self.numeric = [column for column in columns if column.numeric]
        self.textual = [column for column in columns if not column.numeric]
        self.measured = [column for column in self.numeric if column.marginal]
        self.coded = [column for column in self.numeric if not column.marginal]
        self.columns = columns

    def to_model(self, numbers: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
        parts = []
        if self.measured:
            center, spread = self._marginals("center"), self._marginals("spread")
            standard = (_pick(numbers, self.numeric, self.measured) - center) / spread
            parts.append(
                tf.where(tf.abs(standard) > FARTHEST, tf.sign(standard) * FARTHEST, standard)
            )
        if self.coded:
            parts.append(self._code_numbers(_pick(numbers, self.numeric, self.coded)))
        if self.textual:
            parts.append(self._code_texts(texts))
        joined = tf.concat([tf.cast(part, tf.float32) for part in parts], axis=1)
        return _pick(joined, self.measured + self.coded + self.textual, self.columns)

    def to_raw(self, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.shape(values)[0]
        parts, texts = [tf.zeros([rows, 0], tf.float64)], tf.zeros([rows, 0], tf.string)
        if self.measured:
            parts.append(self._unstandardise(_pick(values, self.columns, self.measured)))
        if self.coded:
            parts.append(self._look_up(values, self.coded, np.nan))
        if self.textual:
            texts = self._look_up(values, self.textual, "")
        return _pick(tf.concat(parts, axis=1), self.measured + self.coded, self.numeric), texts

    def _marginals(self, field: str) -> np.ndarray:
        return np.array([getattr(column.marginal, field) for column in self.measured])

    def _code_numbers(self, numbers: tf.Tensor) -> tf.Tensor:
        known = _ragged([column.categories for column in self.coded], np.inf)
        counts = np.array([len(column.categories) for column in self.coded], float)
        distances = tf.abs(numbers[..., None] - known)
        nearest = tf.reduce_min(distances, axis=-1)
        # An unseen number lies past the pooled index by its distance, so that farther is stranger.
        unseen = counts + tf.where(counts > 0, tf.minimum(nearest, FARTHEST), 0.0)
        codes = tf.where(nearest == 0, tf.cast(tf.argmin(distances, axis=-1), tf.float64), unseen)
        return tf.where(tf.math.is_nan(numbers), numbers, codes)

    def _code_texts(self, texts: tf.Tensor) -> tf.Tensor:
        # Sorted hashes in place of lookup tables, which a SavedModel would have to initialise.
        with tf.init_scope():
            hashes = [_hash(tf.constant(column.categories, tf.string)) for column in self.textual]
            known = _ragged([part.numpy() for part in hashes], HASH_BUCKETS)
        order = np.argsort(known, axis=1)
        known, given = np.take_along_axis(known, order, axis=1), tf.transpose(_hash(texts))
        places = tf.searchsorted(known, given)
        counts = np.array([[len(column.categories)] for column in self.textual])
        is_known = tf.gather(known, places, batch_dims=1) == given
        codes = tf.transpose(tf.where(is_known, tf.gather(order, places, batch_dims=1), counts))
        return tf.where(texts == "", np.nan, tf.cast(codes, tf.float32))

    def _look_up(self, values: tf.Tensor, columns: list[Column], missing: float | str) -> tf.Tensor:
        known = _ragged([column.categories for column in columns], missing)
        last = known.shape[1] - 1.0
        codes = tf.transpose(_pick(values, self.columns, columns))
        codes = tf.cast(tf.where(tf.math.is_nan(codes) | (codes > last), last, codes), tf.int32)
        return tf.transpose(tf.gather(known, codes, batch_dims=1))

    def _unstandardise(self, standard: tf.Tensor) -> tf.Tensor:
        marginals = [column.marginal for column in self.measured if column.marginal]
        raw = tf.cast(standard, tf.float64) * self._marginals("spread") + self._marginals("center")
        decimals = np.array([marginal.decimals or 0 for marginal in marginals])
        up, down = 10.0 ** decimals.clip(min=0), 10.0 ** -decimals.clip(max=0)
        has_grid = [marginal.decimals is not None for marginal in marginals]
        down *= [marginal.step for marginal in marginals]
        # Graph optimisation would turn a plain division into a product, and 44.4 into 44.40...06.
        raw = tf.where(has_grid, tf.math.divide_no_nan(tf.round(raw * up / down) * down, up), raw)
        # float32 cannot carry a spike's exact value, so it is put back.
        spikes = [
            [low for low, high in zip(m.lows, m.highs, strict=True) if low == high]
            for m in marginals
        ]
        exact = _ragged(spikes, np.inf)
        coarse = np.array(
            [m.standardise(row) for m, row in zip(marginals, exact, strict=True)], np.float32
        )
        given = tf.transpose(standard)
        places = tf.minimum(tf.searchsorted(coarse, given), exact.shape[1] - 1)
        is_spike = tf.transpose(tf.gather(coarse, places, batch_dims=1) == given)
        # Adding zero turns -0.0 into 0.0.
        return tf.where(is_spike, tf.transpose(tf.gather(exact, places, batch_dims=1)), raw) + 0.0


def _pick(
    matrix: tf.Tensor, columns: list[Column] | tuple, wanted: list[Column] | tuple
) -> tf.Tensor:
    place = {column.name: index for index, column in enumerate(columns)}
    return tf.gather(matrix, np.array([place[column.name] for column in wanted], np.int32), axis=1)


def _ragged(rows: list, filler: float | str) -> np.ndarray:
    """Rows padded to one length, each with at least one filler at its end."""
    size = max(map(len, rows)) + 1
    return np.array([[*row, *[filler] * (size - len(row))] for row in rows])


def _hash(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, HASH_BUCKETS)


def split_frame(frame: pd.DataFrame, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """A conformed frame as the codec's two matrices."""
    is_numeric = np.array([column.numeric for column in table.modelled])
    return frame.loc[:, is_numeric].to_numpy(np.float64), frame.loc[:, ~is_numeric].to_numpy(object)


@lru_cache(maxsize=2)
def _traced(table: Table) -> tuple[tf.types.experimental.PolymorphicFunction, ...]:
    codec = Codec(table)
    raw = [tf.TensorSpec([None, None], dtype) for dtype in (tf.float64, tf.string)]
    values = [tf.TensorSpec([None, None], tf.float32)]
    return tf.function(codec.to_model, raw, autograph=False), tf.function(
        codec.to_raw, values, autograph=False
    )


def frame_to_model(frame: pd.DataFrame, table: Table) -> np.ndarray:
    return _traced(table)[0](*split_frame(frame, table)).numpy()


def model_to_frame(values: np.ndarray, table: Table) -> pd.DataFrame:
    numbers, texts = (iter(part.numpy().T) for part in _traced(table)[1](values))
    return pd.DataFrame(
        {
            column.name: next(numbers)
            if column.numeric
            else pd.Series(next(texts)).str.decode("utf-8")
            for column in table.modelled
        }
    )
