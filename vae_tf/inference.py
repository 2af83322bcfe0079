"""Importance sampling in constant memory."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from vae_tf.draw import Draw
from vae_tf.model import VAE
from vae_tf.seeds import Seed, substream


class Estimate(NamedTuple):
    """One value per example, in nats."""

    log_likelihood: tf.Tensor
    reconstruction: tf.Tensor
    kl: tf.Tensor


def estimate(
    model: VAE,
    x: tf.Tensor,
    k: int,
    rounds: tf.Tensor | int,
    seed: Seed,
    condition: Any = None,
    *,
    shared_noise: bool = False,
) -> Estimate:
    """log p(x) from `k * rounds` posterior samples (Rezende et al. 2014, appendix E).

    Only `k` samples of each row are in memory at a time.
    """
    posterior = model.encode(x, condition)

    def add_round(index: tf.Tensor, sums: Estimate) -> Estimate:
        draw: Draw = model.draw(
            x, k, substream(seed, index), condition, shared_noise=shared_noise, posterior=posterior
        )
        return Estimate(
            tf.reduce_logsumexp(
                tf.concat([sums.log_likelihood[None], draw.log_weights], 0), axis=0
            ),
            sums.reconstruction + tf.reduce_sum(draw.log_likelihood, axis=0),
            sums.kl + tf.reduce_sum(draw.log_posterior - draw.log_prior, axis=0),
        )

    zeros = tf.zeros_like(x[:, 0])
    sums = fold(add_round, Estimate(zeros - math.inf, zeros, zeros), rounds)
    count = tf.cast(rounds * k, tf.float32)
    return Estimate(
        sums.log_likelihood - tf.math.log(count), sums.reconstruction / count, sums.kl / count
    )


def fold(step: Callable[[tf.Tensor, Any], Any], start: Any, rounds: tf.Tensor | int) -> Any:
    """`state = step(index, state)` for each round, one at a time and inside the graph."""

    def body(index: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        state = step(index, state)
        return index + 1, tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), state, start
        )

    state = (tf.constant(0), start)
    return tf.while_loop(lambda index, _: index < rounds, body, state, parallel_iterations=1)[1]
