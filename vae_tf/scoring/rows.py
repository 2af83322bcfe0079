"""A table row's score: -log p(x) under the model, with each number's density smoothed.

The model's own density rewards a number for hitting a spike or a narrow bin, and says little about
how far off a miss is. Here a number counts by its distance from the decoded mean.
"""

import numpy as np
import tensorflow as tf

from vae_tf.draw import Draw
from vae_tf.imputation import Infer
from vae_tf.likelihoods import Mixed
from vae_tf.likelihoods.bins import Cells
from vae_tf.likelihoods.table import Chances
from vae_tf.loops import fold
from vae_tf.model import VAE
from vae_tf.posteriors import Encoding
from vae_tf.schema import Table
from vae_tf.scoring.base import Strangeness

# Variances, as shares of that of a column's bulk. The smoothing is added to the decoded variance.
# The cap keeps the model from excusing a strange value by being unsure of it.
SMOOTHING, VARIANCE_CAP = 0.16, 0.4
DEGREES_OF_FREEDOM = 15
# Smoothing hides breaches of tight relations, so the exact cost counts past this quantile.
EXACT_LIMIT, EXACT_WEIGHT = 0.99, 2.0
# This many columns of a row are hidden in turn, to see what the others would have them be.
SUSPECTS, SUSPECT_ROUNDS = 6, 2
GUESSING_ROUNDS = 4


class SmoothedDensity(Strangeness):
    def __init__(self, model: VAE) -> None:
        super().__init__(model)
        assert isinstance(model.likelihood, Mixed) and isinstance(model.schema, Table)
        self.likelihood, groups = model.likelihood, model.likelihood.groups()
        self.is_number = np.array([c.marginal is not None for c in model.schema.modelled])
        self.is_never_missing = np.array([not c.missing_rate for c in model.schema.modelled])
        self.bulk = np.asarray(self.likelihood.join([_bulk_variance(g.cells) for g in groups]))

    def posterior(self, x: tf.Tensor, condition: tf.Tensor) -> Encoding:
        """In some columns the encoder has never seen a gap, so those are filled by guesses."""
        model, is_new_gap = self.model, tf.math.is_nan(x) & self.is_never_missing

        def guess_again(index: tf.Tensor, filled: tf.Tensor) -> tf.Tensor:
            z = model.encode(filled, condition).center()
            return tf.where(is_new_gap, self.likelihood.mean(model.decode(z, condition)), x)

        rounds = tf.where(tf.reduce_any(is_new_gap), GUESSING_ROUNDS, 0)
        return model.encode(fold(guess_again, x, rounds), condition)

    def measure(self, x: tf.Tensor, condition: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def smoothed_log_weights(draw: Draw) -> tf.Tensor:
            costs = self._costs(self.likelihood.chances(draw.features), x, VARIANCE_CAP)
            return draw.log_prior - draw.log_posterior - tf.reduce_sum(costs, axis=-1)

        def exact_log_weights(draw: Draw) -> tf.Tensor:
            return draw.log_weights - self.likelihood.log_prob_of_gaps(draw.features, x)

        estimate = self._estimate(x, condition, smoothed_log_weights, exact_log_weights)
        smoothed, exact = estimate.reweighted
        gaps = tf.reduce_mean(tf.cast(tf.math.is_nan(x), tf.float32), axis=1)
        return tf.stack([-smoothed, -exact, gaps], axis=1), estimate.log_likelihood

    def fit(self, measures: np.ndarray) -> None:
        costs, gaps = measures[:, :2], measures[:, 2:]
        self.usual = np.median(costs / np.maximum(1 - gaps, 0.1), axis=0)
        limit = np.quantile((costs + self.usual * gaps)[:, 1], EXACT_LIMIT)
        # Too few rows cannot tell where that quantile lies.
        self.limit = np.float32(limit if len(costs) * (1 - EXACT_LIMIT) >= 1 else np.inf)

    def score(self, measures: tf.Tensor) -> tf.Tensor:
        # A gap counts as a usual cell, so that rows with few cells do not look the most normal.
        smoothed, exact = tf.unstack(measures[:, :2] + self.usual * measures[:, 2:], 2, axis=1)
        return smoothed + EXACT_WEIGHT * tf.nn.relu(exact - self.limit)

    def explain(
        self, x: tf.Tensor, condition: tf.Tensor, infer: Infer
    ) -> tuple[tf.Tensor, tf.Tensor]:
        features = self.model.decode(self.posterior(x, condition).center(), condition)
        excess, expected = self._excess(self.likelihood.chances(features), x)
        # The latents may have absorbed a rare value, so that counts as suspect too.
        rarity, _ = self._excess([group.bins.share[None] for group in self.likelihood.groups()], x)
        size = x.shape[-1]
        count = min(SUSPECTS, size)
        hidden = tf.one_hot(tf.math.top_k(excess + rarity, count).indices, size)
        rows, conditions = tf.repeat(x, count, axis=0), tf.repeat(condition, count)
        others = tf.where(tf.reshape(hidden, [-1, size]) > 0, np.nan, rows)
        belief = infer(others, conditions, 0, SUSPECT_ROUNDS)

        def merged(plain: tf.Tensor, given_others: tf.Tensor) -> tf.Tensor:
            own = tf.reduce_sum(hidden * tf.reshape(given_others, [-1, count, size]), axis=1)
            return tf.where(tf.reduce_sum(hidden, axis=1) > 0, own, plain)

        pairs = zip((excess, expected), self._excess(belief.averages, rows), strict=True)
        excess, expected = (merged(*pair) for pair in pairs)
        return excess, expected

    def _excess(self, chances: Chances, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What each cell costs above the expected value, and that value."""
        expected = self.likelihood.expected(chances)
        excess = self._costs(chances, x, np.inf) - self._costs(chances, expected, np.inf)
        return tf.where(tf.math.is_nan(x), 0.0, tf.nn.relu(excess)), expected

    def _costs(self, chances: Chances, x: tf.Tensor, cap: float) -> tf.Tensor:
        mean, variance = self.likelihood.moments(chances)
        variance = tf.minimum(variance / self.bulk, cap) + SMOOTHING
        squared = tf.square(x - mean) / (self.bulk * variance)
        distance = (DEGREES_OF_FREEDOM + 1) / 2 * tf.math.log1p(squared / DEGREES_OF_FREEDOM)
        # A third of a density's log-variance term: in full, it punishes broad, normal regions.
        of_number = distance + tf.math.log(variance / SMOOTHING) / 6
        log_chance = self.likelihood.log_chance(chances, x, of_numbers=False)
        of_category = -log_chance - self.likelihood.log_within_bin(x)
        return tf.where(tf.math.is_nan(x), 0.0, tf.where(self.is_number, of_number, of_category))


def _bulk_variance(cells: Cells) -> np.ndarray:
    """From the middle 90% of each column, so that a few outliers hide no smaller ones."""
    ends = np.cumsum(cells.share, axis=1)
    low, high = (
        np.take_along_axis(side, np.argmax(ends >= level, axis=1)[:, None], axis=1)[:, 0]
        for side, level in ((cells.low, 0.05), (cells.high, 0.95))
    )
    spread = np.minimum((high - low) / 3.29, 1)
    # A column that is nearly all one value has no bulk to go by.
    is_spike = (spread == 0) | ((spread < 0.02) & (cells.share.max(axis=1) > 0.5))
    return np.square(np.where(is_spike, 1, spread), dtype=np.float32)
