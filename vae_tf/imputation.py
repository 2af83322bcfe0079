"""What the missing values of an example may be, given the others.

The encoder may never have seen such gaps, so its proposal is refined by latent-adaptive importance
resampling (Simkus and Gutmann 2023): complete the example in several ways, encode each, and draw
from the mixture of those posteriors. Weights always count the observed values alone.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_probability as tfp

from vae_tf.inference import fold
from vae_tf.likelihoods import Mixed
from vae_tf.model import VAE
from vae_tf.posteriors import Encoding
from vae_tf.seeds import Seed, substream, uniform

PARTICLES, ROUNDS = 16, 16
# Larger examples get fewer particles, down to this many.
FEWEST_PARTICLES, PARTICLE_VALUES = 2, 2**16


class Belief(NamedTuple):
    # The log of the summed weights, `[batch]`.
    log_weight: tf.Tensor
    # Weighted means: of each bin's chance for a table, and of the likelihood's mean otherwise.
    averages: list[tf.Tensor]
    # One joint draw of all values, `[batch, size]`.
    completion: tf.Tensor


class Particles(NamedTuple):
    """The posteriors of `k` completions of each row, as one proposal."""

    encoding: Encoding

    def sample(self, k: int, seed: Seed, shared_noise: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """One draw from each posterior, and its density under their mixture."""
        z, own = self.encoding.sample(k, seed, shared_noise)
        size = z.shape[-1]
        z = tf.einsum("kkbl->kbl", tf.reshape(z, [k, k, -1, size]))
        own = tf.einsum("kkb->kb", tf.reshape(own, [k, k, -1]))
        under_each = tf.reshape(self.encoding.log_prob(tf.tile(z, [1, k, 1])), [k, k, -1])
        # At least its own share, even if rounding put z outside a bounded support.
        return z, tf.maximum(tfp.math.reduce_logmeanexp(under_each, axis=1), own - math.log(k))


def infer(model: VAE, x: tf.Tensor, condition: tf.Tensor, seed: tf.Tensor | int) -> Belief:
    likelihood, size = model.likelihood, x.shape[-1]
    features = math.prod(likelihood.feature_shape)
    k = max(FEWEST_PARTICLES, min(PARTICLES, PARTICLE_VALUES // features))
    x = likelihood.observe(x, None)
    # With seed 0 all rows share their noise, and a row's result is the same in any batch.
    rows, is_shared = tf.shape(x)[0], tf.equal(seed, 0)

    def noise(shape: list[Any], seed: Seed) -> tf.Tensor:
        own = uniform([k, rows, *shape], seed)
        return tf.where(is_shared, uniform([k, 1, *shape], seed), own)

    def one_round(index: Any, completions: tf.Tensor) -> tuple[tf.Tensor, Belief]:
        round_seed = substream(tf.stack([0, seed]), index)
        encoding = model.encode(tf.reshape(completions, [-1, size]), tf.tile(condition, [k]))
        proposal: Any = Particles(encoding)
        draw = model.draw(
            x, k, substream(round_seed, 0), condition, shared_noise=True, posterior=proposal
        )
        log_weights = draw.log_weights - likelihood.log_prob_of_gaps(draw.features, x)
        weights = tf.nn.softmax(log_weights, axis=0)
        if isinstance(likelihood, Mixed):
            chances = likelihood.chances(draw.features)
            averages = [tf.einsum("kb,kbcn->bcn", weights, chance) for chance in chances]
            flat = [tf.reshape(chance, [-1, *chance.shape[-2:]]) for chance in chances]
            levels = tf.reshape(noise([size], substream(round_seed, 1)), [-1, size])
            guesses = tf.reshape(likelihood.quantile(flat, levels), [k, -1, size])
        else:
            guesses = likelihood.mean(draw.features)
            averages = [tf.einsum("kb,kbd->bd", weights, guesses)]
        picks = noise([], substream(round_seed, 2))
        ancestors = tf.searchsorted(tf.cumsum(tf.transpose(weights), axis=1), tf.transpose(picks))
        picked = tf.gather(
            tf.transpose(guesses, [1, 0, 2]), tf.minimum(ancestors, k - 1), batch_dims=1
        )
        completions = tf.where(tf.math.is_nan(x), tf.transpose(picked, [1, 0, 2]), x)
        return completions, Belief(
            tf.reduce_logsumexp(log_weights, axis=0), averages, completions[0]
        )

    def add_round(index: tf.Tensor, state: tuple[tf.Tensor, Belief]) -> tuple[tf.Tensor, Belief]:
        (completions, new), old = one_round(index, state[0]), state[1]
        total = tf.reduce_logsumexp([old.log_weight, new.log_weight], axis=0)
        share = tf.exp(new.log_weight - total)
        averages = [
            before + tf.einsum("b,b...->b...", share, after - before)
            for before, after in zip(old.averages, new.averages, strict=True)
        ]
        return completions, Belief(total, averages, new.completion)

    shapes = (
        [group.shape for group in likelihood.groups()]
        if isinstance(likelihood, Mixed)
        else [(size,)]
    )
    nothing = Belief(tf.fill([rows], -math.inf), [tf.zeros([rows, *shape]) for shape in shapes], x)
    return fold(add_round, (tf.tile(x[None], [k, 1, 1]), nothing), ROUNDS)[1]


def best_guess(model: VAE, belief: Belief) -> tf.Tensor:
    if isinstance(model.likelihood, Mixed):
        return model.likelihood.expected(belief.averages)
    return belief.averages[0]
