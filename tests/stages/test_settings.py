import math
import re
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from vae_tf import InputError
from vae_tf_pipeline import config
from vae_tf_pipeline.examples import examples_of
from vae_tf_pipeline.ingest import ingest
from vae_tf_pipeline.planning import plan
from vae_tf_pipeline.training.building import Layout, build
from vae_tf_pipeline.training.learner import Learner
from vae_tf_pipeline.training.optimizers import learning_rates, optimizer_for

DOCS = Path(__file__).parents[2] / "docs"


def planned(data, cache, preset=None, **chosen):
    loaded = config.load(
        preset, None, {key.replace("__", "."): value for key, value in chosen.items()}
    )
    dataset = ingest(loaded.data, cache, 0, data)
    return plan(loaded, dataset), dataset


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    named = set(re.findall(r"`(?:[a-z]+\.)?([a-z_]+)(?:\.METRIC)?`", text))
    assert [key for key in config.known_keys() if key.split(".")[-1] not in named] == []


def test_a_mistyped_setting_gets_a_suggestion():
    with pytest.raises(InputError, match=r"did you mean model\.latent_size"):
        config.load(overrides={"model.latent_sise": 8})


@pytest.mark.parametrize("preset", config.preset_names())
def test_every_preset_loads_and_can_be_overridden(preset):
    loaded = config.load(preset, None, {"train.epochs": 2})
    assert (loaded.train.epochs, loaded.train.steps) == (2, None)


def test_the_plan_follows_the_data_and_keeps_what_the_user_chose(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(40, 48, 48, 3), dtype=np.uint8)
    photos, _ = planned(pixels, tmp_path, model__width=24, train__epochs=4)
    assert (photos.model.network, photos.model.likelihood) == ("conv", "discretised_logistic")
    assert (photos.model.width, photos.train.steps) == (24, 4 * 28 // photos.train.batch_size)
    ink, _ = planned(255 * (pixels[:, :16, :16, :1] > 200).astype(np.uint8), tmp_path)
    assert (ink.model.network, ink.model.likelihood) == ("dense", "bernoulli")


def test_small_images_get_convolutions_where_time_allows_and_no_network_is_given(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(9000, 28, 28, 1), dtype=np.uint8)

    def model(time, **chosen):
        return planned(pixels, tmp_path, train__time=time, **chosen)[0].model

    assert (model(30).network, model(30).posterior) == ("dense", "gaussian")
    assert (model(60).network, model(60).posterior) == ("conv", "flow")
    assert model(60).width < model(600).width == model(60_000).width
    assert model(600, model__width=512).network == "dense"
    assert model(600, model__network="dense").width > 128
    assert model(60, model__objective="iwae", model__samples=50).network == "dense"
    assert model(420, model__samples=40).width == model(60).width
    assert model(600, model__kl="analytic").posterior == "gaussian"


def test_images_are_shifted_by_step_and_not_at_the_end(tmp_path):
    dot = np.zeros((60, 16, 18, 1), np.uint8)
    dot[:, 8, 9] = 255
    chosen, dataset = planned(dot, tmp_path, train__time=60)
    learner = Learner(chosen, dataset, Layout.of(chosen, dataset))
    learner.loop = lambda examples, _: examples.x.reshape(-1, chosen.train.batch_size, 16, 18)
    rates = chosen.train.learning_rate * np.float32([1, 1, 0.5, 0.3])
    learner.go_to(0)
    seen = learner.advance(rates)
    places = [
        {tuple(place) for place in np.argwhere(steps)[:, -2:]} for steps in np.split(seen, [3])
    ]
    assert places == [{(down, right) for down in (7, 8, 9) for right in (8, 9, 10)}, {(8, 9)}]
    assert np.any(seen[0] != seen[1])
    learner.go_to(1)
    np.testing.assert_array_equal(learner.advance(rates[1:]), seen[1:])
    with pytest.raises(InputError, match="this is a table"):
        planned(np.random.default_rng(0).normal(size=(50, 3)), tmp_path, train__shift=1)


@given(st.integers(100, 999), st.floats(0.01, 1))
def test_landing_early_changes_only_the_last_tenth_of_the_rates(end, decay_share):
    train = config.TrainConfig(learning_rate=1, decay_share=decay_share, warmup_steps=5)
    steps, start = np.arange(end + 1), math.floor(0.9 * end)
    whole = learning_rates(train, steps, 1000)
    landed = learning_rates(train.model_copy(update={"land_at": end}), steps, 1000)
    np.testing.assert_array_equal(landed[:start], whole[:start])
    assert landed[-1] == 0 and np.all(np.diff(landed[start + 1 :]) < 0)
    assert landed[start + 1] >= 0.85 * whole[start + 1]


def test_sgd_averages_gradients_as_the_loss_is_averaged():
    train = config.TrainConfig(
        optimizer="sgd", learning_rate=0.5, loss_momentum=0.8, warmup_steps=0
    )
    optimizer, weight, average, expected = optimizer_for(train), keras.Variable(0.0), 0, 0
    optimizer.learning_rate.assign(learning_rates(train, np.arange(1), None)[0])
    for gradient in (1.0, -3.0, 2.0):
        optimizer.apply([tf.constant(gradient)], [weight])
        average = 0.8 * average + 0.2 * gradient
        expected -= 0.5 * average
    assert weight.numpy() == pytest.approx(expected, rel=1e-5)


COLUMNS = st.sampled_from(
    [
        lambda random, n: random.normal(size=n) * 10.0 ** random.integers(-9, 12),
        lambda random, n: random.lognormal(0, 5, n) * (random.random(n) < 0.3),
        lambda random, n: random.standard_cauchy(n),
        lambda random, n: random.poisson(0.3, n),
        lambda random, n: np.full(n, -7.0),
        lambda random, n: random.zipf(1.5, n).clip(max=30).astype(str).astype(object) + "x",
        lambda random, n: (
            pd.Timestamp("1969-12-01") + pd.to_timedelta(random.integers(99, size=n), "D")
        ),
    ]
)


@settings(max_examples=6)
@given(st.lists(COLUMNS, min_size=1, max_size=5), st.integers(20, 300), st.sampled_from([0, 0.4]))
def test_any_table_trains_to_finite_figures(tmp_path_factory, makers, rows, gaps):
    random = np.random.default_rng(rows)
    frame = pd.DataFrame({f"c{i}": make(random, rows) for i, make in enumerate(makers)})
    frame = frame.mask(random.random(frame.shape) < gaps).assign(last=random.normal(size=rows))
    chosen, dataset = planned(frame, tmp_path_factory.mktemp("data"))
    model = build(chosen, dataset)
    x, held_out = (examples_of(dataset.head(split, 64), model).x for split in ("train", "test"))
    figures = [model.learn(x), model.figures(held_out, None, (0, 0))]
    assert np.isfinite([list(each.values()) for each in figures]).all()


def test_each_common_value_lies_in_the_bin_that_counted_it(tmp_path):
    random = np.random.default_rng(0)
    hours = np.where(
        random.random(20_000) < 0.9, 5 * random.poisson(8, 20_000), random.integers(99, size=20_000)
    )
    chosen, dataset = planned(pd.DataFrame({"hours": hours}), tmp_path, model__bins=12)
    model = build(chosen, dataset)
    (bins,) = model.likelihood.one_hot(examples_of(dataset.head("train", 20_000), model).x)
    np.testing.assert_allclose(
        np.mean(bins, axis=0), model.likelihood.groups()[0].bins.share, atol=2e-3
    )
