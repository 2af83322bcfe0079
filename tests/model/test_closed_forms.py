"""A linear-Gaussian model, where log p(x) and the true posterior are known exactly."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from vae_tf import VAE, imputation, inference, objectives
from vae_tf.posteriors import MIN_SCALE

SIZE, LATENTS, NOISE = 5, 2, 0.6
RANDOM = np.random.default_rng(0)
LOADINGS, MEAN = RANDOM.normal(size=(LATENTS, SIZE)), RANDOM.normal(size=SIZE)
COVARIANCE = LOADINGS.T @ LOADINGS + NOISE**2 * np.eye(SIZE)
MARGINAL = stats.multivariate_normal(MEAN, COVARIANCE)
POSTERIOR_COVARIANCE = np.linalg.inv(np.eye(LATENTS) + LOADINGS @ LOADINGS.T / NOISE**2)
GAIN = LOADINGS.T @ POSTERIOR_COVARIANCE / NOISE**2
# The model's encoder is off on purpose: too wide, without correlation, and with a shrunken mean.
SHRINK, SCALE = 0.8, np.array([0.9, 0.7])
X = MARGINAL.rvs(6, random_state=1).astype(np.float32)


def linear_model(**settings):
    settings = {"likelihood_scale": NOISE, "kl_schedule": "constant"} | settings
    return VAE((SIZE,), latent_size=LATENTS, depth=0, **settings)


def known_model(**settings):
    model = linear_model(**settings)
    model.decoder.set_weights([LOADINGS])
    model.likelihood.bias.assign(MEAN)
    head = {
        key: out._keras_history.operation for key, out in model.posterior_part.head.output.items()
    }
    head["loc"].set_weights([SHRINK * GAIN, -SHRINK * MEAN @ GAIN])
    head["scale"].set_weights([0 * GAIN, np.log(np.expm1(SCALE - MIN_SCALE)) - np.log(np.e - 1)])
    return model


def gaussian_kl(mean, covariance, other_mean, other_covariance):
    precision, gap = np.linalg.inv(other_covariance), other_mean - mean
    log_ratio = np.linalg.slogdet(other_covariance)[1] - np.linalg.slogdet(covariance)[1]
    distance = np.sum(gap @ precision * gap, axis=-1)
    return (np.trace(precision @ covariance) + distance - len(covariance) + log_ratio) / 2


def posterior_gap(x):
    true_mean = (x - MEAN) @ GAIN
    return gaussian_kl(SHRINK * true_mean, np.diag(SCALE**2), true_mean, POSTERIOR_COVARIANCE)


def test_the_elbo_is_the_log_likelihood_less_the_posterior_gap():
    model = known_model()
    draw = model.draw(X, 200_000, (0, 0))
    for kl in (objectives.sampled_kl(draw), objectives.analytic_kl(draw, model.spec)):
        elbo = objectives.reconstruction(draw) - kl
        np.testing.assert_allclose(elbo, MARGINAL.logpdf(X) - posterior_gap(X), atol=0.08)


def test_both_terms_are_sums_over_dimensions():
    figures = known_model(samples=100_000).figures(X, None, (0, 0))
    center = SHRINK * (X - MEAN) @ GAIN
    kl = gaussian_kl(center, np.diag(SCALE**2), 0, np.eye(LATENTS))
    at_center = stats.norm(center @ LOADINGS + MEAN, NOISE).logpdf(X).sum(axis=1)
    reconstruction = at_center - SCALE**2 @ np.sum(LOADINGS**2, axis=1) / (2 * NOISE**2)
    assert figures["kl"].numpy() == pytest.approx(kl.mean(), rel=1e-4)
    assert figures["reconstruction"].numpy() == pytest.approx(reconstruction.mean(), abs=0.05)
    assert figures["loss"].numpy() == pytest.approx(-figures["elbo"].numpy())


def test_the_importance_estimate_converges_to_the_log_likelihood():
    model = known_model()
    errors = [
        np.abs(inference.estimate(model, X, k, rounds, (0, 0)).log_likelihood - MARGINAL.logpdf(X))
        for k, rounds in ((1, 1), (50, 1), (10_000, 10))
    ]
    assert errors[0].mean() > errors[1].mean() > errors[2].mean()
    assert errors[2].max() < 0.03


def test_the_joint_kl_splits_in_both_ways():
    """The two identities of docs/loss.md, with the data drawn from another Gaussian."""
    source = stats.multivariate_normal(MEAN + 0.3, 0.7 * COVARIANCE + 0.1 * np.eye(SIZE))
    gain, center = SHRINK * GAIN, SHRINK * (source.mean - MEAN) @ GAIN
    cross = source.cov @ gain
    joint_kl = gaussian_kl(
        np.append(source.mean, center),
        np.block([[source.cov, cross], [cross.T, gain.T @ cross + np.diag(SCALE**2)]]),
        np.append(MEAN, np.zeros(LATENTS)),
        np.block([[COVARIANCE, LOADINGS.T], [LOADINGS, np.eye(LATENTS)]]),
    )
    model, x = known_model(), source.rvs(4000, random_state=0).astype(np.float32)
    estimate = inference.estimate(model, x, 250, 4, (0, 0))
    gap = np.mean(estimate.log_likelihood - estimate.reconstruction + estimate.kl)
    marginal_kl = gaussian_kl(source.mean, source.cov, MEAN, COVARIANCE)
    assert marginal_kl + gap == pytest.approx(joint_kl, abs=0.08)
    figures = known_model(samples=100).figures(x, None, (0, 0))
    loss = figures["kl"].numpy() - figures["reconstruction"].numpy()
    assert loss - source.entropy() == pytest.approx(joint_kl, abs=0.1)


def test_training_recovers_probabilistic_pca():
    x = MARGINAL.rvs(2048, random_state=2).astype(np.float32)
    # The best likelihood for a known noise (Tipping and Bishop 1999).
    variances, axes = np.linalg.eigh(np.cov(x.T, bias=True))
    variances[:-LATENTS] = NOISE**2
    best = stats.multivariate_normal(x.mean(axis=0), axes * variances @ axes.T).logpdf(x).mean()
    keras.utils.set_random_seed(0)
    model = linear_model(posterior="elliptical", samples=4)
    rate = keras.optimizers.schedules.PolynomialDecay(0.05, 1200, 0)
    model.compile(keras.optimizers.Adam(rate), steps_per_execution=8)
    model.fit(x, batch_size=256, epochs=150, verbose=0)
    estimate = inference.estimate(model, x, 200, 1, (0, 0))
    assert np.mean(estimate.log_likelihood) == pytest.approx(best, abs=0.02)
    assert np.mean(estimate.reconstruction - estimate.kl) == pytest.approx(best, abs=0.03)


def test_imputation_finds_the_conditional_mean():
    x, seen = X.copy(), [0, 2, 4]
    x[:, [1, 3]] = np.nan
    model = known_model()
    model.encoder_inputs.mean.assign(MEAN)
    model.encoder_inputs.restore_mean = True
    infer = tf.function(
        lambda: imputation.infer(model, tf.constant(x), tf.zeros(6, tf.int32), 0, 600)
    )
    belief, block = infer(), COVARIANCE[np.ix_(seen, seen)]
    expected = MEAN + (X[:, seen] - MEAN[seen]) @ np.linalg.solve(block, COVARIANCE[seen])
    np.testing.assert_allclose(
        belief.averages[0].numpy()[:, [1, 3]], expected[:, [1, 3]], atol=0.05
    )
    marginal = stats.multivariate_normal(MEAN[seen], block).logpdf(X[:, seen])
    np.testing.assert_allclose(belief.log_likelihood, marginal, atol=0.08)


@pytest.mark.parametrize("objective", ["elbo", "iwae"])
def test_path_gradients_agree_with_total_ones_on_average(objective):
    def gradient(estimator):
        model = known_model(objective=objective, samples=5, kl="monte_carlo", gradient=estimator)
        with tf.GradientTape() as tape:
            loss = model.figures(np.repeat(X, 40_000, axis=0), None, (0, 0), tf.constant(0))["loss"]
        return np.concatenate([np.ravel(g) for g in tape.gradient(loss, model.trainable_weights)])

    np.testing.assert_allclose(gradient("path"), gradient("total"), atol=0.03, rtol=0.03)
