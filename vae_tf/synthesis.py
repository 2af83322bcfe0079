"""New examples, as flat model values."""

from typing import Any

import tensorflow as tf

from vae_tf.likelihoods import Mixed
from vae_tf.model import VAE
from vae_tf.seeds import Seed, substream, uniform

# `sample_given` tries this many latents at a time, and gives up below one hit in a round.
TRIES_PER_ROUND = 8192
SPARE_ROUNDS = 64


def sample(model: VAE, n: tf.Tensor | int, seed: Seed, condition: Any = None) -> tf.Tensor:
    z = _prior_sample(model, n, substream(seed, 0))
    return _observe(model, model.decode(z, condition), substream(seed, 1))


def sample_given(
    model: VAE, n: tf.Tensor, seed: Seed, given: tf.Tensor, condition: Any = None
) -> tf.Tensor:
    """Table rows that have the categories in the one row `given`, by rejection sampling of z."""
    likelihood = model.likelihood
    assert isinstance(likelihood, Mixed)

    def add_round(index: tf.Tensor, kept: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        round_seed = substream(substream(seed, 0), index)
        z = _prior_sample(model, TRIES_PER_ROUND, substream(round_seed, 0))
        chances = likelihood.chances(model.decode(z, condition))
        by_column = tf.where(tf.math.is_nan(given), 0.0, likelihood.log_chance(chances, given))
        log_chance = tf.reduce_sum(by_column, axis=-1)
        accepted = uniform([TRIES_PER_ROUND], substream(round_seed, 1)) < tf.exp(log_chance)
        return index + 1, tf.concat([kept, z[accepted]], axis=0)

    def goes_on(index: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
        return (tf.shape(kept)[0] < n) & (index < SPARE_ROUNDS + tf.shape(kept)[0])

    size = model.spec.latent_size
    shapes = (tf.TensorShape([]), tf.TensorShape([None, size]))
    _, z = tf.while_loop(goes_on, add_round, (0, tf.zeros([0, size])), shapes)
    refusal = "the model almost never makes rows with the given values"
    with tf.control_dependencies([tf.Assert(tf.shape(z)[0] >= n, [refusal])]):
        x = _observe(model, model.decode(z[:n], condition), substream(seed, 1))
    return tf.where(tf.math.is_nan(given), x, given)


def _prior_sample(model: VAE, n: tf.Tensor | int, seed: Seed) -> tf.Tensor:
    return tf.ensure_shape(model.prior().sample(n, seed=seed), [None, model.spec.latent_size])


def _observe(model: VAE, features: tf.Tensor, seed: Seed) -> tf.Tensor:
    x = model.likelihood.sample(features, seed)
    if isinstance(model.likelihood, Mixed):
        return tf.where(model.likelihood.sample_gaps(features, seed), float("nan"), x)
    return x
