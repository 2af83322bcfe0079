"""What the missing values of an example may be, given the others.

The encoder may never have seen such gaps, so its proposal is refined by latent-adaptive importance
resampling (Simkus and Gutmann 2023): complete the example in several ways, encode each, and draw
from the mixture of those posteriors. Weights always count the observed values alone.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from vae_tf.likelihoods import Mixed
from vae_tf.loops import fold
from vae_tf.model import VAE
from vae_tf.posteriors import Encoding
from vae_tf.seeds import Seed, substream, uniform

SAMPLES_AT_ONCE, ROUNDS = 32, 6
SAMPLES_PER_PARTICLE = 4
# Examples with many features get fewer samples at once, so that they come to about this many.
VALUES_AT_ONCE = 2**17


class Belief(NamedTuple):
    # The estimate of log p(observed values), `[batch]`.
    log_likelihood: tf.Tensor
    # Weighted means: of each bin's chance for a table, and of the likelihood's mean otherwise.
    averages: list[tf.Tensor]
    # One joint draw of all values, `[batch, size]`.
    completion: tf.Tensor


# `infer` for one model, from the examples, their conditions, the seed and the rounds.
Infer = Callable[[tf.Tensor, tf.Tensor, int, int], Belief]


class Particles(NamedTuple):
    """The posteriors of `number` completions of each row, as one proposal."""

    encoding: Encoding
    number: int

    def sample(self, k: int, seed: Seed, shared_noise: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Draws from each posterior in turn, and their density under the mixture."""
        z, own = self.encoding.sample(k, seed, shared_noise)
        turns = np.arange(k) % self.number
        z = tf.gather(tf.reshape(z, [k, self.number, -1, z.shape[-1]]), turns, batch_dims=1)
        own = tf.gather(tf.reshape(own, [k, self.number, -1]), turns, batch_dims=1)
        under_each = self.encoding.log_prob(tf.tile(z, [1, self.number, 1]))
        mixed = tfp.math.reduce_logmeanexp(tf.reshape(under_each, [k, self.number, -1]), axis=1)
        # At least its own share, even if rounding put z outside a bounded support.
        return z, tf.maximum(mixed, own - math.log(self.number))


def row_noise(x: tf.Tensor, shape: list[int], seed: tf.Tensor) -> tf.Tensor:
    """Uniform `[batch, *shape]`. Under a user's seed of 0 all rows share it, and no row's result
    depends on its batch."""
    own = uniform([tf.shape(x)[0], *shape], seed)
    return tf.where(seed[1] == 0, own[:1], own)


def infer(
    model: VAE,
    x: tf.Tensor,
    condition: tf.Tensor,
    seed: tf.Tensor | int,
    rounds: tf.Tensor | int = ROUNDS,
) -> Belief:
    likelihood, size = model.likelihood, x.shape[-1]
    affordable = VALUES_AT_ONCE // math.prod(likelihood.feature_shape) // SAMPLES_PER_PARTICLE
    particles = max(2, min(SAMPLES_AT_ONCE // SAMPLES_PER_PARTICLE, affordable))
    k = particles * (SAMPLES_PER_PARTICLE if affordable else 1)
    log_count = tf.math.log(tf.cast(k * rounds, tf.float32))
    x = likelihood.observe(x, None)

    def one_round(completions: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, Belief]:
        encoding = model.encode(
            tf.reshape(completions, [-1, size]), tf.tile(condition, [particles])
        )
        proposal: Any = Particles(encoding, particles)
        draw = model.draw(
            x, k, substream(seed, 0), condition, shared_noise=True, posterior=proposal
        )
        log_weights = draw.log_weights - likelihood.log_prob_of_gaps(draw.features, x)
        weights = tf.nn.softmax(log_weights, axis=0)
        picks = row_noise(x, [particles], substream(seed, 1))
        ancestors = tf.minimum(tf.searchsorted(tf.cumsum(tf.transpose(weights), 1), picks), k - 1)
        places = ancestors * tf.shape(x)[0] + tf.range(tf.shape(x)[0])[:, None]

        def picked(part: tf.Tensor) -> tf.Tensor:
            flat = tf.reshape(part, [-1, *part.shape[2:]])
            return tf.gather(flat, tf.reshape(places, [-1]))

        if isinstance(likelihood, Mixed):
            parts = likelihood.chances(draw.features)
            levels = tf.reshape(row_noise(x, [particles, size], substream(seed, 2)), [-1, size])
            guesses = likelihood.quantile([picked(part) for part in parts], levels)
        else:
            parts = [tf.ensure_shape(likelihood.mean(draw.features), [k, None, size])]
            guesses = picked(parts[0])
        averages = [tf.reduce_sum(per_row(weights, part) * part, axis=0) for part in parts]
        guesses = tf.transpose(tf.reshape(guesses, [-1, particles, size]), [1, 0, 2])
        completions = tf.where(tf.math.is_nan(x), guesses, x)
        log_share = tf.reduce_logsumexp(log_weights, axis=0) - log_count
        # One particle stays the row as it is, whose broad posterior guards against narrow ones.
        kept = tf.concat([completions[:-1], x[None]], axis=0)
        return kept, Belief(log_share, averages, completions[0])

    def add_round(index: tf.Tensor, state: tuple[tf.Tensor, Belief]) -> tuple[tf.Tensor, Belief]:
        round_seed = substream(tf.stack([0, seed]), index)
        completions, new = one_round(state[0], round_seed)
        return completions, pooled(state[1], new, row_noise(x, [], substream(round_seed, 3)))

    shapes = [g.shape for g in likelihood.groups()] if isinstance(likelihood, Mixed) else [(size,)]
    rows = tf.shape(x)[0]
    nothing = Belief(tf.fill([rows], -math.inf), [tf.zeros([rows, *shape]) for shape in shapes], x)
    return fold(add_round, (tf.tile(x[None], [particles, 1, 1]), nothing), rounds)[1]


def pooled(first: Belief, second: Belief, noise: tf.Tensor) -> Belief:
    """Two beliefs, weighted by their likelihoods. The uniform `noise` picks the completion."""
    total = tf.reduce_logsumexp([first.log_likelihood, second.log_likelihood], axis=0)
    share = tf.exp(second.log_likelihood - total)
    # A value that overflows the model leaves no weights to go by.
    share = tf.where(tf.math.is_nan(share), 1.0, share)
    pairs = zip(first.averages, second.averages, strict=True)
    averages = [a + per_row(share, a) * (b - a) for a, b in pairs]
    completion = tf.where((noise < share)[:, None], second.completion, first.completion)
    return Belief(total, averages, completion)


def per_row(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`weights`, with axes added so that they broadcast against `values`."""
    return weights[(..., *[None] * (values.shape.rank - weights.shape.rank))]


def best_guess(model: VAE, belief: Belief) -> tf.Tensor:
    if isinstance(model.likelihood, Mixed):
        return model.likelihood.expected(belief.averages)
    return belief.averages[0]
