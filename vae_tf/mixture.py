"""A mixture of diagonal Gaussians whose density is one matrix product."""

import math

import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd


class DiagonalMixture(tfd.MixtureSameFamily):
    """TFP's mixture builds a `[points, components, latent]` tensor; this one never does."""

    def __init__(self, logits: tf.Tensor, loc: tf.Tensor, scale: tf.Tensor) -> None:
        super().__init__(tfd.Categorical(logits), tfd.Independent(tfd.Normal(loc, scale), 1))
        self._parameters = {"logits": logits, "loc": loc, "scale": scale}

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: int | None = None) -> dict:
        event_ndims = {"logits": 1, "loc": 2, "scale": 2}
        return {
            name: tfp.util.ParameterProperties(event_ndims=n) for name, n in event_ndims.items()
        }

    def _log_prob(self, z: tf.Tensor) -> tf.Tensor:
        logits, loc, scale = (self._parameters[name] for name in ("logits", "loc", "scale"))
        precision = 1 / tf.square(scale)
        constant = tf.nn.log_softmax(logits) - tf.reduce_sum(
            0.5 * tf.square(loc) * precision + tf.math.log(scale) + 0.5 * math.log(2 * math.pi), -1
        )
        points = tf.reshape(z, [-1, loc.shape[-1]])
        exponents = tf.matmul(
            tf.concat([tf.square(points), points], axis=-1),
            tf.concat([-0.5 * precision, loc * precision], axis=-1),
            transpose_b=True,
        )
        return tf.reshape(tf.reduce_logsumexp(exponents + constant, axis=-1), tf.shape(z)[:-1])

    def _sample_n(self, n: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
        pick_seed, noise_seed = tfp.random.split_seed(seed)
        picked = self.mixture_distribution.sample(n, seed=pick_seed)
        loc, scale = (tf.gather(self._parameters[name], picked) for name in ("loc", "scale"))
        return loc + scale * tf.random.stateless_normal(tf.shape(loc), noise_seed)
