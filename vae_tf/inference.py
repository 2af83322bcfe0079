"""Importance sampling in constant memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from vae_tf.draw import Draw
from vae_tf.loops import fold
from vae_tf.model import VAE
from vae_tf.posteriors import Encoding
from vae_tf.seeds import Seed, substream


class Estimate(NamedTuple):
    """One value per example, in nats."""

    log_likelihood: tf.Tensor
    reconstruction: tf.Tensor
    kl: tf.Tensor
    # `log_likelihood` again for each function in `reweigh`, with the log weights that it gives.
    reweighted: tuple[tf.Tensor, ...]


def estimate(
    model: VAE,
    x: tf.Tensor,
    k: int,
    rounds: tf.Tensor | int,
    seed: Seed,
    condition: Any = None,
    *,
    shared_noise: bool = False,
    posterior: Encoding | None = None,
    reweigh: Sequence[Callable[[Draw], tf.Tensor]] = (),
) -> Estimate:
    """log p(x) from `k * rounds` posterior samples (Rezende et al. 2014, appendix E).

    Only `k` samples of each row are in memory at a time.
    """
    posterior = posterior or model.encode(x, condition)

    def add_round(index: tf.Tensor, sums: Estimate) -> Estimate:
        draw: Draw = model.draw(
            x, k, substream(seed, index), condition, shared_noise=shared_noise, posterior=posterior
        )
        return Estimate(
            _log_add(sums.log_likelihood, draw.log_weights),
            sums.reconstruction + tf.reduce_sum(draw.log_likelihood, axis=0),
            sums.kl + tf.reduce_sum(draw.log_posterior - draw.log_prior, axis=0),
            tuple(
                _log_add(s, each(draw)) for s, each in zip(sums.reweighted, reweigh, strict=True)
            ),
        )

    zeros = tf.zeros_like(x[:, 0])
    nothing = zeros - math.inf
    sums = fold(add_round, Estimate(nothing, zeros, zeros, (nothing,) * len(reweigh)), rounds)
    count = tf.cast(rounds * k, tf.float32)
    log_likelihood, *others = (
        s - tf.math.log(count) for s in (sums.log_likelihood, *sums.reweighted)
    )
    return Estimate(log_likelihood, sums.reconstruction / count, sums.kl / count, tuple(others))


def _log_add(log_sum: tf.Tensor, log_terms: tf.Tensor) -> tf.Tensor:
    return tf.reduce_logsumexp(tf.concat([log_sum[None], log_terms], axis=0), axis=0)
