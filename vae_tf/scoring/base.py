"""The plainest score, -log p(x), and the steps that every score has."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from vae_tf import inference
from vae_tf.draw import Draw
from vae_tf.imputation import Infer
from vae_tf.model import VAE
from vae_tf.posteriors import Encoding

SAMPLES_AT_ONCE, ROUNDS = 4, 2
# Examples with more features than this, such as photos, get a single sample.
MANY_FEATURES = 2**15


class Strangeness:
    def __init__(self, model: VAE) -> None:
        self.model = model

    def posterior(self, x: tf.Tensor, condition: tf.Tensor) -> Encoding:
        return self.model.encode(x, condition)

    def measure(self, x: tf.Tensor, condition: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What `score` needs to know of each example, `[batch, measures]`, and its log p(x)."""
        log_likelihood = self._estimate(x, condition).log_likelihood
        return -log_likelihood[:, None], log_likelihood

    def fit(self, measures: np.ndarray) -> None:
        """Learns what is usual from the measures of normal examples."""

    def score(self, measures: tf.Tensor) -> tf.Tensor:
        return measures[:, 0]

    def explain(
        self, x: tf.Tensor, condition: tf.Tensor, infer: Infer
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """How far each value is from what was expected there, in nats, and the expected values."""
        model, likelihood = self.model, self.model.likelihood
        x = likelihood.observe(x, None)
        features = model.decode(model.encode(x, condition).center(), condition)
        expected = likelihood.mean(features)
        best = likelihood.log_prob(features, likelihood.observe(expected, None))
        excess = tf.nn.relu(best - likelihood.log_prob(features, x))
        return tf.where(tf.math.is_nan(x), 0.0, excess), expected

    def _estimate(
        self, x: tf.Tensor, condition: tf.Tensor, *reweigh: Callable[[Draw], tf.Tensor]
    ) -> inference.Estimate:
        """With the same noise for every example, so that no score depends on the batch."""
        is_large = math.prod(self.model.likelihood.feature_shape) > MANY_FEATURES
        k, rounds = (1, 1) if is_large else (SAMPLES_AT_ONCE, ROUNDS)
        x = self.model.likelihood.observe(x, None)
        return inference.estimate(
            self.model,
            x,
            k,
            rounds,
            (0, 0),
            condition,
            shared_noise=True,
            posterior=self.posterior(x, condition),
            reweigh=reweigh,
        )
