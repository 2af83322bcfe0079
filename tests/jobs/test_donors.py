import keras
import numpy as np
import pytest
import tensorflow as tf

from vae_tf import VAE, imputation
from vae_tf.donors import Donors
from vae_tf.schema import Column, Marginal, Table


@pytest.mark.parametrize("repeats", [False, True])
def test_repeated_rows_fill_each_other_and_others_are_left_to_the_model(repeats):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    truth = np.float32(random.normal(size=(400, 8)))
    truth[200:] = truth[:200] if repeats else truth[200:]
    marginals = [
        Marginal.fit(np.float64(v)).model_copy(update={"center": 0, "spread": 1}) for v in truth.T
    ]
    columns = [
        Column(name=str(i), kind="continuous", numeric=True, marginal=m)
        for i, m in enumerate(marginals)
    ]
    # Untrained, it gives each column its marginal, which is right for independent columns.
    model = VAE(Table(columns=columns), latent_size=2, width=4, free_bins=False)
    x = tf.constant(np.where(gaps := random.random(truth.shape) < 0.15, np.nan, truth), tf.float32)
    belief = imputation.infer(model, x, tf.zeros(400, tf.int32), 0, rounds=1)
    donors = Donors(model.likelihood, x, belief)
    guesses = imputation.best_guess(model, donors.revise(x, belief, 0)).numpy()
    error, exact_copies = np.mean((guesses - truth)[gaps] ** 2), np.exp(donors.log_shares[1])
    assert error == pytest.approx(0.15 if repeats else 1, abs=0.2)
    assert exact_copies == pytest.approx(0.9 if repeats else 0, abs=0.1)
