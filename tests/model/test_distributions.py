"""Each density against a closed form, a numerical integral or TFP's own."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from tensorflow_probability import distributions as tfd

from vae_tf import VAE, ModelSpec, metrics, objectives, seeds
from vae_tf.mixture import DiagonalMixture

X = np.random.default_rng(0).normal(size=(3, 6)).astype(np.float32)
FAMILIES = ("gaussian", "laplace", "student_t", "logistic", "uniform", "triangular")
ANALYTIC = [(name, "standard") for name in (*FAMILIES, "elliptical", "elliptical_t")]


def shaken(shape=(6,), by=0.2, **chosen):
    """A small model whose weights are well away from their tame start."""
    keras.utils.set_random_seed(0)
    model = VAE(shape, **{"latent_size": 3, "width": 8, "depth": 1, "components": 4} | chosen)
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(by * random.normal(size=weight.shape))
    return model


@pytest.mark.parametrize(
    ("posterior", "prior"), [*ANALYTIC, ("gaussian", "laplace"), ("laplace", "laplace")]
)
def test_analytic_and_sampled_kl_agree(posterior, prior):
    model = shaken(posterior=posterior, prior=prior)
    draw = model.draw(X, 100_000, (0, 0))
    analytic = objectives.analytic_kl(draw, model.spec)
    np.testing.assert_allclose(objectives.sampled_kl(draw), analytic, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("posterior", [*FAMILIES, "elliptical", "elliptical_t", "flow"])
def test_draws_have_the_density_of_the_tfp_distribution(posterior):
    model = shaken(by=0.05, posterior=posterior)
    draw, distribution = model.draw(X, 50, (0, 0)), model.posterior(X)
    assert isinstance(distribution, tfd.Distribution)
    np.testing.assert_allclose(draw.log_posterior, distribution.log_prob(draw.z), atol=2e-2)


@pytest.mark.parametrize(
    "chosen",
    [{"prior": "mixture"}, {"prior": "vamp"}, {"prior": "flow"}, {"prior": "mixture", "levels": 2}],
    ids=str,
)
def test_a_learned_prior_integrates_to_one_and_matches_its_samples(chosen):
    prior, side = shaken(by=0.04, latent_size=2, **chosen).prior(), np.linspace(-10, 10, 201)
    grid = np.array(list(itertools.product(side, side)), np.float32)
    mass = np.exp(prior.log_prob(grid)) * 0.1**2
    assert mass.sum() == pytest.approx(1, abs=0.01)
    z = prior.sample(40_000, seed=(0, 0)).numpy()
    np.testing.assert_allclose(
        [z.mean(0), (z**2).mean(0)], [mass @ grid, mass @ grid**2], atol=0.08
    )


@settings(max_examples=10)
@given(st.integers(1, 5), st.integers(1, 6), st.integers(0, 99))
def test_the_mixture_agrees_with_tfp(components, size, seed):
    random = np.random.default_rng(seed)
    logits = np.float32(random.normal(size=components))
    loc, log_scale, z = np.float32(random.normal(size=(3, components, size)))
    parts = tfd.Independent(tfd.Normal(loc, np.exp(log_scale)), 1)
    expected = tfd.MixtureSameFamily(tfd.Categorical(logits), parts).log_prob(z)
    found = DiagonalMixture(logits, loc, np.exp(log_scale)).log_prob(z)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("likelihood", "values", "width"),
    [
        ("bernoulli", np.array([0, 1]), 1),
        ("discretised_logistic", np.arange(256) / 255, 1),
        ("continuous_bernoulli", (np.arange(1000) + 0.5) / 1000, 1e-3),
        ("gaussian", np.linspace(-10, 10, 2001), 0.01),
    ],
)
def test_each_pixel_likelihood_sums_to_one(likelihood, values, width):
    part = shaken((1, 3, 1), likelihood=likelihood).likelihood
    x = np.float32(np.tile(values[:, None], 3))
    total = np.exp(part.log_prob(np.float32([[-4, 0.1, 3]]), x)).sum(axis=0) * width
    np.testing.assert_allclose(total, 1, atol=1e-3)


@pytest.mark.parametrize("pixel", [0.0, 1.0])
def test_the_bernoulli_and_its_gradient_are_right_at_zero_and_far_out(pixel):
    part = VAE((1, 7, 1), likelihood="bernoulli").likelihood
    logits = tf.constant([[-1e4, -20, -0.5, 0, 3, 90, 1e4]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        found = part.log_prob(logits, tf.fill([1, 7], pixel))
    np.testing.assert_allclose(found, tfd.Bernoulli(logits).log_prob(pixel), atol=1e-6)
    np.testing.assert_allclose(tape.gradient(found, logits), pixel - tf.sigmoid(logits), atol=1e-6)


def test_grey_pixels_are_binarised_afresh_at_their_own_chance():
    part, grey = shaken((20, 50, 1), likelihood="bernoulli").likelihood, tf.fill([40, 1000], 0.3)
    first, second = (part.observe(grey, (0, step)).numpy() for step in (0, 1))
    assert set(np.unique(first)) == {0, 1}
    assert first.mean() == pytest.approx(0.3, abs=0.01)
    assert (first * second).mean() == pytest.approx(0.3**2, abs=0.01)


def test_a_missing_value_counts_as_zero_and_keeps_gradients_finite():
    model, x = shaken(), np.where(np.eye(3, 6), np.nan, X).astype(np.float32)
    with tf.GradientTape() as tape:
        draw = model.draw(x, 1, (0, 0))
    terms = model.likelihood.log_prob(draw.features, X).numpy() * (1 - np.eye(3, 6))
    np.testing.assert_allclose(draw.log_likelihood, terms.sum(axis=-1), rtol=1e-5)
    gradients = tape.gradient(draw.log_likelihood, model.trainable_weights)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_the_noise_is_gaussian_independent_and_the_same_under_xla():
    draws = [seeds.normal([50_000], seed).numpy() for seed in ((0, 0), (0, 1), (1, 0))]
    assert stats.kstest(np.concatenate(draws), "norm").pvalue > 0.01
    correlations = np.corrcoef([*draws, np.roll(draws[0], 1), np.roll(draws[1], -1)])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.02)
    compiled = tf.function(lambda: seeds.uniform([99], (3, 4)), jit_compile=True)
    np.testing.assert_array_equal(compiled(), seeds.uniform([99], (3, 4)))


def test_total_correlation_matches_that_of_a_correlated_gaussian():
    rows, spread, random = 1500, 0.5, np.random.default_rng(0)
    model = VAE((2,), latent_size=2, depth=0)
    loc = np.float32(np.tile(random.normal(size=(rows, 1)), 2))
    posterior = model.encode(loc)
    posterior = type(posterior)(**vars(posterior) | {"loc": loc, "scale": 0 * loc + spread})
    draw = model.draw(loc, 2, (0, 0), posterior=posterior)
    expected = -0.5 * np.log(1 - (1 / (1 + spread**2)) ** 2)
    found = objectives.total_correlation(draw, tf.constant(1e6))
    assert np.mean(found) == pytest.approx(expected, abs=0.05)


def test_mmd_is_zero_only_between_samples_of_one_distribution():
    a, b = np.float32(np.random.default_rng(0).normal(size=(2, 1000, 4)))
    assert abs(objectives.maximum_mean_discrepancy(a, b)) < 0.005
    assert objectives.maximum_mean_discrepancy(a + 1, b) > 0.1


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1, 1, 1, 1]),
        ("warmup", [0.25, 0.5, 0.75, 1, 1, 1]),
        ("cyclical", [0.5, 1, 1, 1, 0.5, 1]),
    ],
)
def test_schedules(schedule, expected):
    spec = ModelSpec(kl_schedule=schedule, kl_steps=4)
    assert [float(objectives.schedule(spec, tf.constant(step))) for step in range(6)] == expected


@pytest.mark.parametrize(
    ("chosen", "penalty"),
    [
        ({"beta": 4}, lambda kl: 4 * kl),
        ({"free_bits": 50}, lambda kl: 3 * 50),
        ({"kl_schedule": "capacity", "capacity": 80, "beta": 2}, lambda kl: 2 * (80 - kl)),
    ],
)
def test_a_weighted_loss_leaves_the_elbo_unweighted(chosen, penalty):
    plain, found = (shaken(**each).figures(X, None, (0, 0)) for each in ({}, chosen))
    assert found["elbo"] == plain["elbo"]
    expected = penalty(plain["kl"].numpy()) - plain["reconstruction"].numpy()
    assert found["loss"].numpy() == pytest.approx(expected, rel=1e-5)


def test_mig_tells_aligned_latents_from_shared_ones():
    factors = np.array(list(itertools.product(range(8), repeat=2)), float)
    assert metrics.mutual_information_gap(factors, factors) == pytest.approx(1)
    assert metrics.mutual_information_gap(np.tile(factors, 2), factors) == pytest.approx(0)
