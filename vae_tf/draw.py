"""The three log densities of a batch, from which every loss and estimate is made."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
import tensorflow_probability as tfp

from vae_tf.posteriors import Encoding


class Draw(NamedTuple):
    """`z` is `[k, batch, latent]`; the log densities are `[k, batch]`, summed over dimensions."""

    z: tf.Tensor
    log_likelihood: tf.Tensor
    log_posterior: tf.Tensor
    log_prior: tf.Tensor
    # The decoder's output, which the likelihood turns into means and samples.
    features: tf.Tensor
    posterior: Encoding
    # Before any couplings.
    prior: tfp.distributions.Distribution

    @property
    def log_weights(self) -> tf.Tensor:
        return self.log_likelihood + self.log_prior - self.log_posterior


def path_log_prob(posterior: Encoding, z: tf.Tensor) -> tf.Tensor:
    """log q(z|x) with a gradient through z alone: "sticking the landing" (Roeder et al. 2017)."""
    score_term = posterior.log_prob(tf.stop_gradient(z))
    return posterior.log_prob(z) - score_term + tf.stop_gradient(score_term)


def scale_gradient(z: tf.Tensor, factor: Callable[[], tf.Tensor]) -> tf.Tensor:
    """Leaves z as it is and multiplies its gradient by a factor that is known only later."""

    @tf.custom_gradient
    def identity(z: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return tf.identity(z), lambda gradient: gradient * factor()[..., None]

    return identity(z)
