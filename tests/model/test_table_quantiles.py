import numpy as np
import pytest
import tensorflow as tf

from vae_tf import VAE
from vae_tf.schema import Column, Marginal, Table

LEVELS = (np.arange(2000, dtype=np.float32)[:, None] + 0.5) / 2000


def quantiles(column, reweigh=lambda shares: shares):
    likelihood = VAE(Table(columns=[column]), latent_size=2, width=4).likelihood
    (group,) = likelihood.groups()
    chances = np.tile(np.float32(reweigh(group.bins.share)), (len(LEVELS), 1, 1))
    return likelihood.quantile([tf.constant(chances)], tf.constant(LEVELS)).numpy()[:, 0], group


@pytest.mark.parametrize("count", [3, 300])
def test_categories_come_in_their_shares_and_the_pooled_one_never(count):
    shares = np.random.default_rng(0).dirichlet(np.ones(count))
    names = tuple(map(str, range(count)))
    column = Column(
        name="c", kind="categorical", numeric=False, categories=names, shares=tuple(0.8 * shares)
    )
    codes, _ = quantiles(column)
    np.testing.assert_allclose(
        np.bincount(np.int32(codes), minlength=count) / 2000, shares, atol=1e-3
    )


def test_numbers_follow_the_marginal_within_the_bins_that_have_a_chance():
    values = np.random.default_rng(0).lognormal(size=50_000)
    marginal = Marginal.fit(values)
    column = Column(name="x", kind="continuous", numeric=True, marginal=marginal)
    standard = np.sort(marginal.standardise(values))
    found, group = quantiles(column)
    np.testing.assert_allclose(np.searchsorted(standard, found) / 50_000, LEVELS[:, 0], atol=5e-3)

    found, _ = quantiles(column, lambda shares: np.arange(shares.size)[None] == 9)
    ends = group.bins.low[0, 9], group.bins.high[0, 9]
    np.testing.assert_allclose(found[[0, -1]], ends, atol=1e-3)
    assert np.all(np.diff(found) >= 0)
