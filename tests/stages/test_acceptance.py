"""Quality with default settings, on public data."""

import subprocess
import sys
from pathlib import Path

import pytest

from vae_tf_pipeline import train

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def test_mnist_beats_the_best_one_layer_iwae(shared_data, tmp_path):
    run = train(shared_data / "mnist", settings={"evaluate.samples": 200}, store=tmp_path)
    assert run.metrics["test_nll"] <= 84.78


def test_every_posterior_lands_within_ten_nats_of_the_gaussian(tmp_path):
    names = ("gaussian", "laplace", "student_t", "logistic", "uniform", "triangular", "elliptical")
    runs = [train(settings={"model.posterior": name}, store=tmp_path) for name in names]
    gaussian, *others = (run.metrics["test_nll"] for run in runs)
    assert max(others) < gaussian + 10


def test_unseen_photos_are_rebuilt_better_than_by_their_mean(shared_data, tmp_path):
    run = train(
        shared_data / "images/fruit", steps=300, settings={"data.image_size": 224}, store=tmp_path
    )
    assert run.metrics["test_psnr"] > run.metrics["mean_image_psnr"] + 3


@pytest.mark.parametrize(
    "name", ["adult.data", "adult.test", "penguins_raw.csv", "winequality-white.csv"]
)
def test_public_tables_train_unedited_and_are_not_memorised(shared_data, tmp_path, name):
    found = train(shared_data / "tables" / name, store=tmp_path).metrics
    assert found["shape_error"] < 0.06
    assert found["synthetic_copies"] <= found["held_out_copies"] + 0.001
    assert found["synthetic_closest_distance"] > 0.85 * found["held_out_closest_distance"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_trains_when_installed_outside_the_checkout(tmp_path, origin):
    def run(*command):
        subprocess.run(list(map(str, command)), cwd=tmp_path, check=True)

    uv, source = Path(sys.executable).with_name("uv"), f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run("git", "clone", ROOT, "source")
        run(uv, "build", "--wheel", "--out-dir", "dist", "source")
        (source,) = tmp_path.glob("dist/*.whl")
    run(uv, "venv", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", "env", source)
    run("env/bin/vae-tf", "train", "--preset", "tutorial", "--steps", 20)
    assert any(tmp_path.glob("mlruns/runs/*/export/1/saved_model.pb"))
