"""Stateless functions from a `Draw` to a loss. docs/loss.md derives them."""

import math
from collections.abc import Callable

import tensorflow as tf
import tensorflow_probability as tfp

from vae_tf.draw import Draw
from vae_tf.spec import ModelSpec


def reconstruction(draw: Draw) -> tf.Tensor:
    """E_q[log p(x|z)] per example."""
    return tf.reduce_mean(draw.log_likelihood, axis=0)


def sampled_kl(draw: Draw) -> tf.Tensor:
    """KL(q(z|x) || p(z)) per example, as in estimator A of Kingma and Welling (2014), eq. 6."""
    return tf.reduce_mean(draw.log_posterior - draw.log_prior, axis=0)


def analytic_kl(draw: Draw, spec: ModelSpec) -> tf.Tensor:
    """The same in closed form, as in their estimator B, eq. 7."""
    if spec.posterior_factorises:
        return tf.reduce_sum(_analytic_kl_per_latent(draw, spec), axis=-1)
    posterior = draw.posterior.base()
    cross_entropy = _gaussian_cross_entropy(draw.posterior.loc, posterior.variance())
    return tf.reduce_sum(cross_entropy, axis=-1) - posterior.entropy()


def _analytic_kl_per_latent(draw: Draw, spec: ModelSpec) -> tf.Tensor:
    posterior = draw.posterior.base().distribution
    loc, scale = draw.posterior.loc, draw.posterior.scale
    if spec.prior == "standard":
        # Against a Gaussian, only a family's variance and entropy matter.
        unit = draw.posterior.standard().distribution
        cross_entropy = _gaussian_cross_entropy(loc, unit.variance() * tf.square(scale))
        return cross_entropy - unit.entropy() - tf.math.log(scale)
    if spec.posterior == "laplace":
        return posterior.kl_divergence(draw.prior.distribution)
    ratio = loc / scale / math.sqrt(2)
    mean_distance = scale * math.sqrt(2 / math.pi) * tf.exp(-(ratio**2)) + loc * tf.math.erf(ratio)
    return math.log(2) + mean_distance - posterior.entropy()


def _gaussian_cross_entropy(mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    return 0.5 * (tf.square(mean) + variance + math.log(2 * math.pi))


def kl_divergence(draw: Draw, spec: ModelSpec) -> tf.Tensor:
    return analytic_kl(draw, spec) if spec.uses_analytic_kl else sampled_kl(draw)


def tempered_log_weights(draw: Draw, kl_weight: tf.Tensor | float = 1.0) -> tf.Tensor:
    return draw.log_likelihood + kl_weight * (draw.log_prior - draw.log_posterior)


def importance_weighted_bound(draw: Draw, kl_weight: tf.Tensor | float = 1.0) -> tf.Tensor:
    """Per-example bound of Burda et al. (2016), eq. 8; the ELBO when k is 1."""
    return tfp.math.reduce_logmeanexp(tempered_log_weights(draw, kl_weight), axis=0)


def total_correlation(draw: Draw, examples: tf.Tensor) -> tf.Tensor:
    """KL(q(z) || prod_j q(z_j)) per example, by stratified sampling (Chen et al. 2018, C.2)."""
    # [k, whose z, whose posterior, latent]
    log_densities = draw.posterior.base().distribution.log_prob(draw.z[:, :, None, :])
    rows = tf.shape(draw.z)[1]
    batch = tf.cast(rows, tf.float32)
    examples = tf.maximum(examples, batch)
    others = (examples - 1) / examples / tf.maximum(batch - 1, 1)
    log_shares = tf.math.log(tf.where(tf.eye(rows, dtype=tf.bool), 1 / examples, others))
    joint = tf.reduce_logsumexp(tf.reduce_sum(log_densities, axis=-1) + log_shares, axis=2)
    marginals = tf.reduce_logsumexp(log_densities + log_shares[..., None], axis=2)
    return tf.reduce_mean(joint - tf.reduce_sum(marginals, axis=-1), axis=0)


def maximum_mean_discrepancy(z: tf.Tensor, prior_z: tf.Tensor) -> tf.Tensor:
    """The unbiased MMD^2 between two `[batch, latent]` samples, with inverse quadratic kernels."""
    rows = tf.shape(z)[0]
    off_diagonal = 1 - tf.eye(rows)

    def mean_kernel(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        norms = tf.reduce_sum(a**2, axis=-1)[:, None] + tf.reduce_sum(b**2, axis=-1)
        distances = norms - 2 * tf.matmul(a, b, transpose_b=True)
        widths = [2.0 * z.shape[-1] * factor for factor in (0.1, 1.0, 10.0)]
        kernel = sum(width / (width + distances) for width in widths)
        return tf.reduce_sum(kernel * off_diagonal) / tf.maximum(tf.reduce_sum(off_diagonal), 1)

    return mean_kernel(z, z) + mean_kernel(prior_z, prior_z) - 2 * mean_kernel(z, prior_z)


def schedule(spec: ModelSpec, step: tf.Tensor | None) -> tf.Tensor:
    """How far the KL schedule has come at a training step, from 0 to 1; 1 outside training."""
    if step is None or spec.kl_schedule == "constant":
        return tf.constant(1.0)
    if spec.kl_schedule == "cyclical":  # Fu et al. (2019): rise for half a cycle, then hold
        return tf.minimum(1.0, 2 * tf.cast(step % spec.kl_steps + 1, tf.float32) / spec.kl_steps)
    return tf.minimum(1.0, tf.cast(step + 1, tf.float32) / spec.kl_steps)


def _with_free_bits(draw: Draw, spec: ModelSpec) -> tf.Tensor:
    """The batch's KL, with no reward below the floor (Kingma et al. 2016, C.8)."""
    if not (spec.posterior_factorises and spec.prior_factorises):
        # The KL has no share per latent here, so they all form one group.
        floor = spec.free_bits * spec.latent_size
        return tf.maximum(tf.reduce_mean(kl_divergence(draw, spec)), floor)
    if spec.uses_analytic_kl:
        per_latent = _analytic_kl_per_latent(draw, spec)
    else:
        scale = draw.posterior.scale
        entropy = draw.posterior.standard().distribution.entropy() + tf.math.log(scale)
        per_latent = -tf.reduce_mean(draw.prior.distribution.log_prob(draw.z), axis=0) - entropy
    return tf.reduce_sum(tf.maximum(tf.reduce_mean(per_latent, axis=0), spec.free_bits))


def loss(
    draw: Draw,
    spec: ModelSpec,
    progress: tf.Tensor,
    examples: tf.Tensor,
    prior_z: Callable[[], tf.Tensor],
) -> tf.Tensor:
    """The batch's mean loss, with the KL schedule at `progress` and `examples` in the data set."""
    if spec.objective == "iwae":
        return -tf.reduce_mean(importance_weighted_bound(draw, spec.beta * progress))
    kl = (
        _with_free_bits(draw, spec) if spec.free_bits else tf.reduce_mean(kl_divergence(draw, spec))
    )
    # In the beta-TCVAE, beta weighs the total correlation alone.
    kl_weight = 1.0 if spec.objective == "tcvae" else spec.beta
    if spec.kl_schedule == "capacity":  # Burgess et al. (2018), eq. 8
        penalty = kl_weight * tf.abs(kl - progress * spec.capacity)
    else:
        penalty = kl_weight * progress * kl
    if spec.objective == "tcvae":
        penalty += (spec.beta - 1) * progress * tf.reduce_mean(total_correlation(draw, examples))
    if spec.objective == "mmd":  # Zhao et al. (2019), eq. 6
        penalty += spec.mmd_weight * maximum_mean_discrepancy(draw.z[0], prior_z())
    return penalty - tf.reduce_mean(reconstruction(draw))
