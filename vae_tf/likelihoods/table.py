"""One likelihood for all kinds of column: a softmax over each column's bins.

A categorical column's bins are its categories. A numeric column's are ranges and spikes of its
marginal, and their logits are a bell curve over the bins' positions, with free terms on top
where there are rows enough. Past its outermost bins a column has a heavy tail.
"""

import math
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from vae_tf.likelihoods.base import Likelihood
from vae_tf.likelihoods.bins import Cells, Group, groups_of
from vae_tf.schema import Table
from vae_tf.seeds import Seed, substream, uniform
from vae_tf.spec import ModelSpec

IMPOSSIBLE = -1e30
MIN_SCALE, BELL_DEGREES = 0.02, 6
# What a value pays for lying outside its column's range, before its distance counts.
LOG_TAIL_SHARE = math.log(0.5)
MOST_BINS_FOR_PRODUCT = 256

# The probability of each bin, `[..., columns, bins]` for each group.
Chances = list[tf.Tensor]


class Mixed(Likelihood):
    def __init__(self, schema: Table, spec: ModelSpec, name: str) -> None:
        super().__init__(schema, spec, name)
        # Not an attribute that Keras would search for weights.
        groups = groups_of(schema, spec.bins)
        self.groups: Callable[[], list[Group]] = lambda: groups
        self.column_order = np.argsort(np.concatenate([group.columns for group in groups]))
        missing_rates = np.array([column.missing_rate for column in schema.modelled])
        self.gappy = np.flatnonzero(missing_rates)
        sizes = [self._feature_sizes(group) for group in groups]
        self.sizes = (*(size for pair in sizes for size in pair), len(self.gappy))
        self.feature_shape = (sum(self.sizes),)
        self.biases = [self._bias(self._marginal_logits(group)) for group in groups]
        rates = missing_rates[self.gappy].clip(max=1 - 1e-6)
        self.gap_bias = self._bias(np.log(rates / (1 - rates))) if len(rates) else None

    def encoder_inputs(self) -> "TableInputs":
        return TableInputs(self.groups(), self.gappy, self.spec.free_bins)

    def log_prob(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        # XLA shares this softmax with the one in `chances`, which scoring needs as well.
        of_bins = [
            tf.reduce_sum(one_hot * tf.nn.log_softmax(logits), -1)
            for one_hot, logits in zip(self.one_hot(x), self._logits(features), strict=True)
        ]
        return tf.where(tf.math.is_nan(x), 0.0, self.join(of_bins)) + self.log_within_bin(x)

    def log_within_bin(self, x: tf.Tensor) -> tf.Tensor:
        """Each cell's log density given its bin: uniform, or a heavy tail past the last one."""
        terms = []
        for group in self.groups():
            values, seen, one_hot = _locate(x, group)
            bins = group.bins
            widths = np.where(bins.high > bins.low, bins.high - bins.low, np.float32(1))
            distance = tf.nn.relu(bins.low[:, 0] - values) + tf.nn.relu(values - bins.high[:, -1])
            tail = LOG_TAIL_SHARE - 2 * tf.math.log1p(distance)
            inside = -tf.reduce_sum(one_hot * np.log(widths), axis=-1)
            terms.append(seen * tf.where(distance > 1e-5, tail, inside))
        return self.join(terms)

    def one_hot(self, x: tf.Tensor) -> Chances:
        """Each cell's bin; none for a gap."""
        return [_locate(x, group)[2] for group in self.groups()]

    def log_chance(self, chances: Chances, x: tf.Tensor, of_numbers: bool = True) -> tf.Tensor:
        """Of each cell's bin. Without `of_numbers`, theirs are left at zero, which is quicker."""
        own = [
            tf.reduce_sum(chance * one_hot, axis=-1)
            if of_numbers or not group.is_numeric
            else tf.ones_like(chance[..., 0] * one_hot[..., 0])
            for group, chance, one_hot in zip(self.groups(), chances, self.one_hot(x), strict=True)
        ]
        return tf.math.log(self.join(own) + 1e-30)

    def moments(self, chances: Chances) -> tuple[tf.Tensor, tf.Tensor]:
        """Each cell's mean and variance."""
        pairs = [(chance, g.bins) for chance, g in zip(chances, self.groups(), strict=True)]
        mean = self.join([tf.reduce_sum(chance * bins.mean, -1) for chance, bins in pairs])
        squares = [tf.reduce_sum(c * (bins.variance + bins.mean**2), -1) for c, bins in pairs]
        return mean, tf.nn.relu(self.join(squares) - tf.square(mean))

    def log_prob_of_gaps(self, features: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        if self.gap_bias is None:
            return super().log_prob_of_gaps(features, x)
        logits = self._gap_logits(features)
        missing = tf.cast(tf.math.is_nan(tf.gather(x, self.gappy, axis=-1)), tf.float32)
        return tf.reduce_sum(missing * logits - tf.nn.softplus(logits), axis=-1)

    def chances(self, features: tf.Tensor) -> Chances:
        return [tf.nn.softmax(logits) for logits in self._logits(features)]

    def mean(self, features: tf.Tensor) -> tf.Tensor:
        return self.expected(self.chances(features))

    def expected(self, chances: Chances) -> tf.Tensor:
        """A number's mean, and the likeliest category."""
        return self.join(
            [
                _legal(tf.reduce_sum(chance * group.bins.mean, axis=-1), group.cells)
                if group.is_numeric
                else tf.cast(tf.argmax(_without_pooled(chance, group), axis=-1), tf.float32)
                for group, chance in zip(self.groups(), chances, strict=True)
            ]
        )

    def quantile(self, chances: Chances, levels: tf.Tensor) -> tf.Tensor:
        """The value of each cell at `levels` `[batch, columns]`; uniform levels give a sample."""
        return self.join(
            [
                _quantile(chance, tf.gather(levels, group.columns, axis=-1), group)
                for group, chance in zip(self.groups(), chances, strict=True)
            ]
        )

    def sample(self, features: tf.Tensor, seed: Seed) -> tf.Tensor:
        shape = [tf.shape(features)[0], len(self.column_order)]
        return self.quantile(self.chances(features), uniform(shape, substream(seed, 0)))

    def sample_gaps(self, features: tf.Tensor, seed: Seed) -> tf.Tensor:
        """Which cells of each row are missing."""
        shape = [tf.shape(features)[0], len(self.column_order)]
        if self.gap_bias is None:
            return tf.zeros(shape, tf.bool)
        to_columns = np.eye(len(self.column_order), dtype=np.float32)[self.gappy]
        return (
            uniform(shape, substream(seed, 1)) < tf.sigmoid(self._gap_logits(features)) @ to_columns
        )

    def _feature_sizes(self, group: Group) -> tuple[int, int]:
        columns, bins = group.shape
        has_free_terms = self.spec.free_bins or not group.is_numeric
        return 2 * columns * group.is_numeric, columns * bins * has_free_terms

    def _bias(self, values: np.ndarray) -> keras.Variable:
        bias = self.add_weight(values.shape, "zeros", name=f"bias_{len(self.weights)}")
        bias.assign(values)
        return bias

    @staticmethod
    def _marginal_logits(group: Group) -> np.ndarray:
        """With the bell curve at location 0 and scale 1, these give each column's marginal."""
        log_shares = np.log(group.bins.share.clip(min=1e-12))
        return log_shares - group.is_numeric * _bell(group.bins.position).numpy()

    def _logits(self, features: tf.Tensor) -> list[tf.Tensor]:
        parts = tf.split(features, self.sizes, axis=-1)
        all_logits = []
        for index, (group, bias) in enumerate(zip(self.groups(), self.biases, strict=True)):
            bell, free = parts[2 * index : 2 * index + 2]
            curve_size, free_size = self._feature_sizes(group)
            logits = tf.where(group.bins.share > 0, bias, IMPOSSIBLE)
            if curve_size:
                loc, raw_scale = tf.split(bell[..., None], 2, axis=-2)
                scale = tf.nn.softplus(raw_scale + math.log(math.e - 1)) + MIN_SCALE
                logits += _bell((group.bins.position - loc) * (1 / scale))
            if free_size:
                logits += tf.reshape(free, tf.concat([tf.shape(free)[:-1], group.shape], axis=0))
            all_logits.append(logits)
        return all_logits

    def _gap_logits(self, features: tf.Tensor) -> tf.Tensor:
        return features[..., -len(self.gappy) :] + self.gap_bias

    def join(self, by_group: list) -> tf.Tensor:
        """Values for each group's columns, in the table's order."""
        if len(by_group) == 1:
            return by_group[0]
        return tf.gather(tf.concat(by_group, axis=-1), self.column_order, axis=-1)


def _bell(distance: tf.Tensor) -> tf.Tensor:
    """Student's t, under which one surprising cell cannot outweigh the rest of a row."""
    return -(BELL_DEGREES + 1) / 2 * tf.math.log(1 + tf.square(distance) / BELL_DEGREES)


def _locate(x: tf.Tensor, group: Group) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """A group's values with gaps at 0, which of them are seen, and their bins, one-hot."""
    values = tf.gather(x, group.columns, axis=-1)
    missing = tf.math.is_nan(values)
    values, seen = tf.where(missing, 0.0, values), tf.cast(~missing, tf.float32)
    lower = np.pad(group.bins.edge[:, :-1], [(0, 0), (1, 0)], constant_values=-np.inf)
    inside = (values[..., None] >= lower) & (values[..., None] < group.bins.edge)
    return values, seen, tf.cast(inside, tf.float32) * seen[..., None]


def _legal(means: tf.Tensor, cells: Cells) -> tf.Tensor:
    """A column of nothing but spikes has no value between them, so it takes the nearest."""
    has_levels = np.all(cells.low == cells.high, axis=1)
    if not has_levels.any():
        return means
    by_column = tf.transpose(tf.reshape(means, [-1, len(has_levels)]))
    borders = np.pad(
        (cells.low[:, :-1] + cells.low[:, 1:]) / 2, [(0, 0), (0, 1)], constant_values=np.inf
    )
    places = tf.minimum(tf.searchsorted(borders, by_column), cells.low.shape[1] - 1)
    nearest = tf.transpose(tf.gather(cells.low, places, batch_dims=1))
    return tf.where(has_levels, tf.reshape(nearest, tf.shape(means)), means)


def _without_pooled(chance: tf.Tensor, group: Group) -> tf.Tensor:
    """The chances with the pooled bin's taken out, so that they sum to less than one."""
    # The trace keeps the sum above zero, and leaves the pooled bin to a column with no other.
    return tf.where(group.is_pooled, 1e-35, chance + 1e-20 * group.bins.share)


def _quantile(chance: tf.Tensor, levels: tf.Tensor, group: Group) -> tf.Tensor:
    ends = _running_sums(chance if group.is_numeric else _without_pooled(chance, group), group)
    levels *= ends[..., -1] * (1 - 1e-6)
    chosen = tf.reduce_sum(tf.cast(ends <= levels[..., None], tf.float32), axis=-1)
    if not group.is_numeric:
        return chosen
    chosen = tf.minimum(tf.cast(chosen, tf.int32), group.shape[1] - 1)
    end, before = (tf.gather(ends, at, batch_dims=2) for at in (chosen, tf.maximum(chosen - 1, 0)))
    own = tf.where(chosen > 0, end - before, end)
    left = tf.clip_by_value((end - levels) / tf.maximum(own, 1e-30), 0, 1)
    # The same level in the marginal, whose cells are finer than the bins.
    shares = group.bins.share
    bin_end = _by_column(np.cumsum(shares, axis=-1), chosen)
    return _marginal_quantile(group.cells, bin_end - left * _by_column(shares, chosen))


def _marginal_quantile(cells: Cells, levels: tf.Tensor) -> tf.Tensor:
    cell_ends = np.cumsum(cells.share, axis=-1)
    last = np.count_nonzero(cells.share, axis=-1).astype(np.int32) - 1
    index = tf.minimum(tf.transpose(tf.searchsorted(cell_ends, tf.transpose(levels))), last)
    low, high, share, end = (_by_column(part, index) for part in (*cells, cell_ends))
    return low + (high - low) * tf.clip_by_value(1 - (end - levels) / share, 0, 1)


def _running_sums(chance: tf.Tensor, group: Group) -> tf.Tensor:
    """TensorFlow's own is so slow on a CPU that, but for very many bins, a product is quicker."""
    bins = group.shape[1]
    if bins > MOST_BINS_FOR_PRODUCT:
        return tf.cumsum(chance, axis=-1)
    sums = tf.reshape(chance, [-1, bins]) @ np.triu(np.ones((bins, bins), np.float32))
    return tf.reshape(sums, [-1, *group.shape])


def _by_column(table: np.ndarray, index: tf.Tensor) -> tf.Tensor:
    """`table[column, index[row, column]]`."""
    return tf.gather(table.ravel(), index + tf.range(0, table.size, table.shape[1]))


class TableInputs(layers.Layer):
    """Shows the encoder each number's rank and size, each category, and the gaps."""

    def __init__(self, groups: list[Group], gappy: np.ndarray, with_bins: bool) -> None:
        super().__init__(name="table_inputs", dtype="float32")
        self.groups: Callable[[], list[Group]] = lambda: groups
        self.gappy, self.with_bins = gappy, with_bins
        sizes = (
            group.shape[0] * (2 * group.is_numeric + group.shape[1] * self._shows_bins(group))
            for group in groups
        )
        self.shape = (sum(sizes) + len(gappy),)
        self.built = True

    def adapt(self, x: tf.Tensor) -> None:
        """The schema already holds all that is needed."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        parts = [tf.cast(tf.math.is_nan(tf.gather(x, self.gappy, axis=-1)), tf.float32)]
        for group in self.groups():
            values, seen, one_hot = _locate(x, group)
            if group.is_numeric:
                parts.append(tf.reduce_sum(one_hot * group.bins.position, axis=-1))
                in_range = tf.clip_by_value(values, group.bins.low[:, 0], group.bins.high[:, -1])
                parts.append(tf.asinh(in_range))
            if self._shows_bins(group):
                centred = one_hot - seen[..., None] * group.bins.share
                parts.append(tf.reshape(centred, [-1, math.prod(group.shape)]))
        return tf.concat(parts, axis=-1)

    def _shows_bins(self, group: Group) -> bool:
        return self.with_bins or not group.is_numeric
