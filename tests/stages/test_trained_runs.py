"""Whole runs, on good data and awkward data."""

import json
from decimal import Decimal
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vae_tf
from vae_tf.errors import InputError, RunError
from vae_tf_pipeline import train
from vae_tf_pipeline.data_config import DataConfig
from vae_tf_pipeline.jobs.imputing import impute_table
from vae_tf_pipeline.jobs.job import Job
from vae_tf_pipeline.run import find_run

EVERY_RUN = {"learning_curves", "kl_per_dimension", "latent_map"}


def pictures(printed):
    files = list(Path(printed["pictures"]).glob("*.png"))
    assert all(np.std(Image.open(file).convert("L")) > 10 for file in files)
    return {file.stem for file in files}


def test_an_image_run_reports_sound_figures(image_run):
    found = image_run["metrics"]
    assert 90 < found["test_nll"] < -found["test_elbo"] < 150
    assert found["test_elbo"] == pytest.approx(found["test_reconstruction"] - found["test_kl"])
    assert found["test_posterior_gap"] == pytest.approx(-found["test_elbo"] - found["test_nll"])
    assert found["active_units"] > 5 and found["probe_accuracy"] > 0.8
    assert set(image_run["seconds"]) == {"ingest", "train", "evaluate", "export"}
    assert isinstance(keras.models.load_model(image_run["model"]), vae_tf.VAE)
    assert pictures(image_run) == EVERY_RUN | {
        "reconstructions",
        "samples",
        "interpolations",
        "traversals",
    }


def test_a_table_run_reports_fidelity_and_privacy(table_run):
    found = table_run["metrics"]
    assert (
        found["shape_error"] < 0.05 and found["trend_error"] < 0.08 and found["detector_auc"] < 0.75
    )
    assert found["synthetic_copies"] == 0
    assert found["synthetic_closest_distance"] > 0.8 * found["held_out_closest_distance"]
    assert pictures(table_run) == EVERY_RUN | {"columns", "correlations"}


def test_twenty_awkward_rows_train_and_say_what_rate_they_allow(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "big": 1e8 + random.normal(size=20),
            "same": 3.5,
            "negative": -random.lognormal(size=20),
            "$kind$": random.choice(["a", "b", None], 20),
        }
    )
    run = train(rows, steps=40, store=tmp_path)
    assert np.isfinite(list(run.metrics.values())).all()
    assert "2 held-out rows allow a false-alarm rate of 33.3%" in run.result("export")["verdict"][0]
    served = vae_tf.load(run.export)
    assert served.score(rows.assign(big=0.0))["is_anomaly"].all()
    assert served.sample(50)["big"].between(1e8 - 3, 1e8 + 3).all()


def test_a_conditional_table_with_awkward_names_types_and_a_stray_value(tmp_path):
    random, n = np.random.default_rng(0), 1200
    level = random.normal(50, 5, n).round(1)
    rows = pd.DataFrame(
        {
            "class": np.where(np.arange(n) % 400 == 0, 99999, level),
            "mask": (level + random.normal(size=n)).round(1),
            "n": np.array([12, 36, 60])[np.digitize(level + random.normal(0, 3, n), [46, 54])],
            "from": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(99, size=n), "D"),
            "kind": np.where(random.random(n) < 0.1, "rare", "usual"),
        }
    )
    options = {"label": "kind", "settings": {"model.conditional": True}, "store": tmp_path}
    with pytest.raises(InputError, match="'Jane' of 'kind' have fewer"):
        train(rows.assign(kind=["Jane", *rows["kind"][1:]]), **options)
    served = vae_tf.load(train(rows, steps=800, **options).export)

    sampled = served.sample(2000)
    assert (sampled["kind"] == "rare").mean() == pytest.approx(0.1, abs=0.04)
    assert sampled["class"].max() < 100
    assert set(served.sample(20, given={"n": 36, "kind": "usual"})["n"]) == {36}
    clean = rows[1:100]
    filled = served.impute(clean.assign(**{"class": np.nan, "n": np.nan}))
    assert np.abs(filled["class"] - clean["class"]).mean() < 2 and set(filled["n"]) <= {12, 36, 60}

    typed = clean.assign(
        mask=clean["mask"].map(lambda value: Decimal(f"{value:.2f}")), tags=[[1]] * 99
    )
    typed["from"] = typed["from"].dt.date
    typed.loc[[1, 2], ["mask", "from"]] = None
    typed.assign(tiny=1.4296852917e-12).to_parquet(tmp_path / "in.parquet")
    german = typed.assign(mask=clean["mask"].mask(clean.index < 3), **{"from": clean["from"]})
    german.to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    for source, output in [
        ("csv", "de.csv"),
        *(("parquet", f"out.{e}") for e in ("csv", "jsonl", "parquet")),
    ]:
        job = Job(served.folder, DataConfig(), tmp_path / output)
        job.served = served
        impute_table(job, f"{tmp_path}/in.{source}")
    assert pd.read_csv(tmp_path / "de.csv")["mask"].str.fullmatch(r"\d+,\d").all()
    assert pd.read_parquet(tmp_path / "out.parquet").notna().all(axis=None)
    assert "1.4296852917e-12" in (tmp_path / "out.jsonl").read_text()


def test_averaging_both_terms_sets_off_the_collapse_warning(tmp_path):
    settings = {"model.beta": 784 / 8, "evaluate.samples": 5}
    run = train(preset="tutorial", epochs=15, settings=settings, store=tmp_path)
    assert run.result("evaluate")["verdict"][0].startswith("Posterior collapse")
    assert "Lower model.beta" in run.result("evaluate")["verdict"][0]


def test_too_high_a_learning_rate_stops_the_run_and_exports_nothing(tmp_path):
    settings = {"train.learning_rate": 1e6, "train.batch_size": 4, "model.width": 16}
    with pytest.raises(RunError, match="too high a learning rate"):
        train(steps=200, settings=settings, store=tmp_path)
    run = find_run(tmp_path, "latest")
    assert not run.is_done("export")
    last_good = keras.models.load_model(run.folder / "checkpoints/last-good.keras")
    assert all(np.isfinite(weight).all() for weight in last_good.get_weights())


def test_a_conditional_model_with_own_networks_samples_the_class_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own_networks.py").write_text(
        "import math, keras\n"
        "def encoder(shape):\n"
        "    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(8, 'relu')])\n"
        "def decoder(inputs, shape):\n"
        "    return keras.Sequential([keras.layers.Dense(math.prod(shape))])\n"
    )
    labels = np.arange(300) % 2
    x = np.uint8(np.random.default_rng(0).normal(60 + 130 * labels[:, None, None], 10, (300, 9, 9)))
    factors = np.stack([labels, np.arange(300) % 3], axis=1)
    np.savez("shades.npz", x=x, y=labels, factors=factors)
    settings = {f"model.{part}": f"own_networks:{part}" for part in ("encoder", "decoder")}
    settings |= {"model.conditional": True, "model.latent_size": 2, "data.factors": "factors"}
    run = train(
        "shades.npz", steps=500, label="y", settings=settings | {"train.learning_rate": 0.03}
    )
    assert {"test_bits_per_dim", "mig"} <= set(run.metrics)
    assert (run.stage_folder("evaluate") / "manifold.png").exists()
    for label, shade in enumerate((60, 190)):
        images = vae_tf.load(run.export).sample(50, given={"y": label})
        assert 255 * images.mean() == pytest.approx(shade, abs=25)
    assert (
        json.loads((run.folder / "config.json").read_text())["model"]["likelihood"]
        == "discretised_logistic"
    )
