import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vae_tf import VAE, InputError, fitting, inference, networks

X = np.random.default_rng(0).integers(256, size=(33, 6, 6, 1), dtype=np.uint8)


def small(shape=(6, 6, 1), **chosen):
    keras.utils.set_random_seed(0)
    return VAE(shape, **{"latent_size": 3, "width": 8, "depth": 1, "components": 3} | chosen)


def test_fit_evaluate_and_predict_with_a_last_batch_of_one():
    model = small(prior="mixture", kl_schedule="constant")
    model.compile(keras.optimizers.Adam(0.02))
    x = X // 4 + np.uint8(190) * (X[:, :1, :1] > 128)
    history = model.fit(x, batch_size=16, epochs=8, validation_data=(x[:16],), verbose=0).history
    assert history["val_elbo"][-1] > history["val_elbo"][0]
    np.testing.assert_allclose(history["val_loss"], np.negative(history["val_elbo"]), rtol=1e-5)
    figures = model.evaluate(X[:16], verbose=0, return_dict=True)
    assert figures["elbo"] == pytest.approx(figures["reconstruction"] - figures["kl"])
    assert model.predict(X[:5], verbose=0).shape == (5, 6, 6, 1)


def test_fit_groups_its_steps_unless_a_callback_watches_them(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_STEPS", 3)
    labels, seen = np.arange(len(X)) % 2, []

    def fitted(*callbacks):
        model = small(classes=("a", "b"))
        model.compile(keras.optimizers.SGD(1e-3))
        data = tf.data.Dataset.from_tensor_slices((X, labels)).batch(8).filter(lambda *_: True)
        history = model.fit(data, epochs=2, shuffle=False, verbose=0, callbacks=list(callbacks))
        return model, history.history["loss"]

    class Watcher(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            seen.append(int(self.model.optimizer.iterations.numpy()))

    (grouped, losses), (single, expected) = fitted(keras.callbacks.History()), fitted(Watcher())
    assert seen == list(range(1, 11)) and grouped.optimizer.iterations.numpy() == 10
    assert grouped.train_function is None and single.train_function is not None
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    for ours, theirs in zip(grouped.get_weights(), single.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_fit_ignores_the_labels_of_a_model_without_classes():
    def weights_after(*labels):
        model = small()
        model.compile(keras.optimizers.SGD(1e-3))
        data = tf.data.Dataset.from_tensor_slices((X, *labels)).batch(11)
        model.fit(data, shuffle=False, verbose=0)
        return np.concatenate([weight.ravel() for weight in model.get_weights()])

    np.testing.assert_array_equal(weights_after(["cat"] * len(X)), weights_after())


@pytest.mark.parametrize("shape", [(2, 5, 7, 3), (1, 1, 1, 4)])
def test_the_convolution_is_the_same_under_xla(shape):
    layer = networks.Conv2D(6, 3, padding="same", bias_initializer="random_normal")
    image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    expected = layer(image)
    compiled = tf.function(layer, jit_compile=True).get_concrete_function(image)
    assert "Conv2D" not in {operation.type for operation in compiled.graph.get_operations()}
    np.testing.assert_allclose(compiled(image), expected, atol=1e-5)


def test_convolutions_are_stored_as_keras_stores_its_own(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(networks, "Conv2D", keras.layers.Conv2D)
        (model := small(network="conv")).save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(X), model(X))


def test_a_flow_posterior_has_the_moments_of_its_draws():
    posterior = small(posterior="flow").posterior(X[:2])
    draws = posterior.sample(20_000, seed=(1, 1))
    np.testing.assert_allclose(posterior.mean(), np.mean(draws, axis=0), atol=0.15)
    np.testing.assert_allclose(posterior.variance(), np.var(draws, axis=0), rtol=0.2)


def test_shared_noise_comes_in_opposite_pairs():
    posterior = small(posterior="laplace").encode(tf.zeros([2, 36]))
    z, _ = posterior.sample(6, (0, 0), shared_noise=True)
    assert len(np.unique(z[:, 0, 0])) == 6
    np.testing.assert_allclose(np.mean(z, axis=0), posterior.loc, atol=1e-5)


def test_figures_are_means_over_examples_and_not_over_batches():
    model = small()
    model.compile(run_eagerly=True)
    whole, split = (model.evaluate(X, batch_size=n, verbose=0, return_dict=True) for n in (33, 32))
    assert split["kl"] == pytest.approx(whole["kl"], rel=1e-5)


def test_saving_before_the_first_call_and_training_on_after_loading(tmp_path):
    model = small(prior="mixture")
    model.save(tmp_path / "fresh.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "fresh.keras")(X), model(X))
    model.compile("adam", run_eagerly=True)
    model.fit(X, verbose=0, shuffle=False)
    model.save(tmp_path / "trained.keras")
    loaded = keras.models.load_model(tmp_path / "trained.keras")
    for each in (model, loaded):
        each.learn(X)
    assert loaded.optimizer.iterations.numpy() == 3
    for ours, theirs in zip(model.get_weights(), loaded.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_kl_schedule_moves_inside_a_compiled_step():
    model = small(kl_schedule="warmup", kl_steps=4)
    model.compile(keras.optimizers.SGD(0.0))
    step = tf.function(model.learn, jit_compile=True)
    steps = [step(X) for _ in range(5)]
    weights = [(each["loss"] + each["reconstruction"]) / each["kl"] for each in steps]
    np.testing.assert_allclose(weights, [0.25, 0.5, 0.75, 1, 1], atol=2e-3)


@pytest.mark.parametrize(
    "pixels", [X / 255, X.astype(float), X.astype(np.uint16) * 257], ids=["0-1", "0-255", "16"]
)
def test_every_range_of_pixels_gives_the_same_model(pixels):
    def loss(x):
        model = small()
        model.adapt(x)
        return model.figures(x, None, (0, 0))["loss"].numpy()

    assert loss(pixels) == pytest.approx(loss(X), rel=1e-5)


@settings(max_examples=6)
@given(st.tuples(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3, 4])))
@example((29, 31, 1))
@example((5, 7, 3))
@example((224, 224, 3))
def test_the_networks_size_themselves(shape):
    for network in ("dense", "conv"):
        assert small(shape, network=network)(np.zeros((2, *shape), np.uint8)).shape == (2, *shape)


def test_own_networks_train_and_survive_saving(tmp_path):
    encoder = keras.Sequential(
        [keras.layers.Conv2D(4, 3, activation="relu"), keras.layers.Flatten()]
    )
    model = small(encoder=encoder, decoder=keras.Sequential([keras.layers.Dense(36)]))
    before = encoder.get_weights()[0]
    model.compile(run_eagerly=True)
    model.fit(tf.data.Dataset.from_tensor_slices(X).batch(16), verbose=0, shuffle=False)
    assert not model.prefers_xla and np.any(encoder.get_weights()[0] != before)
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "own.keras")(X), model(X))


def test_a_decoder_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="likelihood needs"):
        small(decoder=keras.Sequential([keras.layers.Dense(35)]))
    with pytest.raises(InputError, match="sigmoid"):
        small(decoder=keras.Sequential([keras.layers.Dense(36, "sigmoid")]))


def test_more_importance_samples_make_no_tensor_larger():
    model, x = small(), tf.zeros([7, 36])

    def largest_tensor(rounds):
        traced = tf.function(lambda: inference.estimate(model, x, 10, rounds, (0, 0)))
        graph = traced.get_concrete_function().graph.as_graph_def(add_shapes=True)
        nodes = [*graph.node, *(node for part in graph.library.function for node in part.node_def)]
        shapes = (s for node in nodes for s in node.attr["_output_shapes"].list.shape)
        return max(tf.TensorShape(shape).num_elements() or 0 for shape in shapes)

    assert 7 * 10 * 36 <= largest_tensor(500) == largest_tensor(5)
