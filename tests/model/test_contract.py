"""What every part must do: be finite, train every weight, compile, save, load and export."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import vae_tf
from vae_tf import VAE
from vae_tf.scoring import Scorer
from vae_tf.serving.export import export

PARTS = {
    "posterior": [
        *("gaussian", "laplace", "student_t", "logistic", "uniform", "triangular"),
        *("elliptical", "elliptical_t", "flow"),
    ],
    "prior": ["standard", "laplace", "logistic", "mixture", "vamp", "flow"],
    "likelihood": ["bernoulli", "continuous_bernoulli", "gaussian", "discretised_logistic"],
    "likelihood_scale": [0.2, "decoded"],
    "objective": ["iwae", "tcvae", "mmd"],
    "kl_schedule": ["constant", "cyclical", "capacity"],
    "free_bits": [1e-4],
    "levels": [2, 3],
    "network": ["conv"],
    "classes": [("a", "b")],
}
ALONE = [{part: choice} for part, choices in PARTS.items() for choice in choices]
# Every part once, several to a model, as compiling and exporting take seconds.
TOGETHER = [
    {"posterior": "gaussian", "prior": "standard", "objective": "tcvae", "likelihood": "bernoulli"},
    {"posterior": "laplace", "prior": "laplace", "free_bits": 1e-4, "classes": ("a", "b")},
    {"posterior": "student_t", "prior": "logistic", "objective": "mmd", "kl_schedule": "constant"},
    {"posterior": "logistic", "prior": "mixture", "objective": "iwae", "levels": 2},
    {"posterior": "uniform", "prior": "vamp", "network": "conv", "likelihood_scale": "decoded"},
    {"posterior": "triangular", "likelihood": "continuous_bernoulli", "kl_schedule": "capacity"},
    {"posterior": "elliptical", "likelihood": "gaussian", "likelihood_scale": 0.2},
    {"posterior": "elliptical_t", "kl_schedule": "cyclical"},
    {"posterior": "flow", "prior": "flow"},
]
SMALL = {"latent_size": 4, "width": 8, "depth": 1, "components": 3, "flow_steps": 2, "samples": 2}
X = np.random.default_rng(0).integers(256, size=(8, 5, 7, 3), dtype=np.uint8)
CONDITION = np.arange(8, dtype=np.int32) % 2


def name_of(settings):
    return "-".join(map(str, settings.values()))


def built(settings):
    keras.utils.set_random_seed(0)
    model = VAE(X.shape[1:], **SMALL | settings)
    model.adapt(X)
    return model


@pytest.mark.parametrize("settings", ALONE, ids=name_of)
def test_figures_are_finite_and_every_weight_gets_a_gradient(settings):
    model = built(settings)
    with tf.GradientTape() as tape:
        figures = model.figures(X, CONDITION, (0, 0), tf.constant(3))
    assert np.isfinite(list(figures.values())).all()
    weights = model.trainable_weights
    for weight, gradient in zip(weights, tape.gradient(figures["loss"], weights), strict=True):
        assert gradient is not None and np.isfinite(gradient).all(), weight.path
        assert np.any(gradient), weight.path


def check_life_cycle(settings, folder):
    model = built(settings)
    before = [weight.numpy() for weight in model.trainable_weights]
    model.compile(keras.optimizers.Adam(0.01))
    assert model.jit_compile
    assert np.isfinite(model.train_on_batch(X, CONDITION)).all()
    for weight, start in zip(model.trainable_weights, before, strict=True):
        assert np.any(weight.numpy() != start), weight.path

    model.save(folder / "model.keras")
    loaded = keras.models.load_model(folder / "model.keras")
    figures = [each.figures(X, CONDITION, (0, 0)) for each in (model, loaded)]
    assert figures[0] == figures[1]

    export(loaded, Scorer(loaded, [(X, CONDITION)], [(X, CONDITION)], 0.2), folder / "export")
    served = vae_tf.load(folder / "export")
    labels = np.array(model.classes)[CONDITION] if model.classes else None
    z = served.embed(X, labels)
    np.testing.assert_allclose(served.reconstruct(X, labels), model((X, CONDITION)), atol=1e-4)
    np.testing.assert_allclose(served.log_prior(z), model.prior().log_prob(z), atol=1e-3)
    assert np.isfinite(served.score(X, labels)["score"]).all()
    for images in (served.sample(3), served.impute(X, labels, mask=np.eye(5, 7))):
        assert images.shape[1:] == X.shape[1:] and 0 <= images.min() <= images.max() <= 1


@pytest.mark.parametrize("settings", TOGETHER, ids=name_of)
def test_compiles_saves_loads_and_exports(settings, tmp_path):
    check_life_cycle(settings, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("settings", ALONE, ids=name_of)
def test_each_part_alone_compiles_saves_loads_and_exports(settings, tmp_path):
    check_life_cycle(settings, tmp_path)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"prior": "uniform"}, "prior=uniform has bounded support"),
        ({"objective": "iwae", "kl": "analytic"}, "objective=iwae cannot use kl=analytic"),
        ({"objective": "iwae", "free_bits": 1}, "no separate KL term"),
        ({"objective": "tcvae", "posterior": "elliptical"}, "needs a posterior that factorises"),
        ({"prior": "mixture", "kl": "analytic"}, "no closed form for .*prior=mixture"),
        ({"posterior": "uniform", "gradient": "path"}, "unsound for posterior=uniform"),
        ({"likelihood": "mixed"}, "likelihood=mixed does not fit"),
    ],
)
def test_a_wrong_pairing_is_refused_by_name(settings, reason):
    with pytest.raises(ValueError, match=reason):
        VAE((4, 4, 1), **settings)
