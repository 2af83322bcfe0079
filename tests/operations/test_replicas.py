import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from operating import (
    PATIENCE,
    VAE_TF,
    assert_one_whole_mlflow_run,
    assert_same_bits,
    free_port,
    mlflow_client,
    running,
    tiny,
    train_only,
    weights,
    with_mishap,
)

from vae_tf_pipeline import config as configuration
from vae_tf_pipeline.dataset import Dataset
from vae_tf_pipeline.run import find_run, load_model

# Plain SGD moves each weight by its gradient, so equal weights mean equal gradients. The limit on
# their norm is low, to show that it is applied to their sum.
GRADIENT_STEPS = {"optimizer": "sgd", "clip_norm": 0.5, "steps": 20, "warmup_steps": 0}
# The train stage alone, in a process whose devices or cluster the test chooses.
TRAIN_STAGE = """
import sys
from pathlib import Path
from vae_tf_pipeline import cluster, config, opening, runner
import tensorflow as tf

file, store, devices = map(Path, sys.argv[1:])
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
logical = [tf.config.LogicalDeviceConfiguration()] * int(devices.name)
tf.config.set_logical_device_configuration(cpu, logical)
cluster.join()
if cluster.is_worker():
    sys.exit(cluster.work(store))
from vae_tf_pipeline.training import replicas, train

opening.open_run(run := runner.start(config.load(file=file), store))
train(run, store, lambda entry: None)
print(replicas.count())
"""


def hosts():
    """The environments of a chief and a worker."""
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    tasks = [{"type": "worker", "index": index} for index in range(2)]
    return [{"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})} for task in tasks]


@pytest.fixture
def on_one_device(made_once, bars_run):
    """A config file, and the model that it gives without replicas."""

    def make(folder):
        settings = find_run(Path(bars_run["store"]), "bars").config.model_dump()
        settings["train"] |= GRADIENT_STEPS
        (file := folder / "config.json").write_text(json.dumps(settings))
        train_only(configuration.load(file=file), folder, folder)
        return str(file), str(folder / "model.keras")

    return made_once("on_one_device", make)


def assert_same_gradients(model_file, other_file):
    one, other = weights(model_file), weights(other_file)
    momenta = [name for name in one if name.startswith("optimizer") and one[name].ndim]
    assert sum(np.abs(one[name]).sum() for name in momenta) > 1e-4
    for name in one:
        np.testing.assert_allclose(one[name], other[name], rtol=1e-3, atol=2e-6, err_msg=name)


def test_mirrored_devices_take_one_devices_steps(on_one_device, tmp_path):
    config, model = on_one_device
    line = [sys.executable, "-c", TRAIN_STAGE, config, tmp_path, "2"]
    assert subprocess.check_output(line, text=True).split() == ["2"]
    assert_same_gradients(tmp_path / "model.keras", model)


@pytest.mark.slow
def test_two_workers_take_one_workers_steps(on_one_device, tmp_path):
    (config, model), (first, second) = on_one_device, hosts()
    line = (sys.executable, "-c", TRAIN_STAGE, config)
    with (
        running(*line, tmp_path / "chief", 1, env=first, stdout=subprocess.PIPE) as chief,
        running(*line, tmp_path / "worker", 1, env=second) as worker,
    ):
        assert chief.communicate(timeout=PATIENCE)[0].split() == ["2"]
        assert (chief.returncode, worker.wait(PATIENCE)) == (0, 0)
    assert_same_gradients(tmp_path / "chief/model.keras", model)
    assert [path.name for path in (tmp_path / "worker").iterdir()] == ["data"]


@contextmanager
def job(chief_line, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    first, second = hosts()
    with (
        running(*chief_line, *arguments, env=first, **pipes) as chief,
        running(VAE_TF, *arguments, env=second, **pipes) as worker,
    ):
        yield chief, worker


@pytest.mark.slow
def test_a_job_resumes_after_either_host_is_killed(bars_file, tmp_path):
    def finished(*arguments):
        with job([VAE_TF], *arguments, "--json") as (chief, worker):
            (printed, errors), _ = (each.communicate(timeout=PATIENCE) for each in (chief, worker))
            assert (chief.returncode, worker.returncode) == (0, 0), errors
        return json.loads(printed)

    store = tmp_path / "broken"
    train, resume = ("train", bars_file, *tiny()), ("resume", "latest", "--store", store)
    # The chief stands still at a checkpoint while its worker is killed.
    with job(with_mishap("SIGSTOP", r"0030\.npz", 1), *train, "--store", store) as (chief, worker):
        os.waitpid(chief.pid, os.WUNTRACED)
        worker.kill()
        chief.send_signal(signal.SIGCONT)
        assert "lost touch" in chief.communicate(timeout=PATIENCE)[1] and chief.returncode == 1
    assert mlflow_client(store).get_run(find_run(store, "latest").id).info.status == "FAILED"
    with job(with_mishap("SIGKILL", r"0080\.npz", 1), *resume) as (chief, worker):
        print(worker.communicate(timeout=PATIENCE)[1])
        assert worker.returncode != 0

    resumed, unbroken = finished(*resume), finished(*train, "--store", tmp_path)
    assert_same_bits(resumed["model"], unbroken["model"])
    assert_one_whole_mlflow_run(store, resumed["run_id"])


def test_a_wrong_tf_config_is_refused(command, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["127.0.0.1:1"]}}')
    assert re.match("TF_CONFIG", command("train", store=tmp_path, status=2)["error"])


def test_mixed_precision_learns_and_keeps_log_probabilities_in_float32(bars_run, bars_store):
    from vae_tf_pipeline.training.building import build, precision

    run = find_run(bars_store, "bars")
    config = run.config.changed({"train.mixed_precision": True})
    with precision(config.train):
        model = build(config, Dataset(run.dataset.folder))
    x = np.full((2, 48), 0.5, np.float32)
    draw = model.draw(x, 2, (0, 0))
    assert model.decoder(np.zeros((1, 3), np.float32)).dtype == "bfloat16"
    terms = (draw.log_likelihood, draw.log_posterior, draw.log_prior)
    assert {term.dtype.name for term in terms} == {"float32"}

    mixed = train_only(config, bars_store, bars_store)[1]["history"]
    first, *_, last = (entry["validation_loss"] for entry in run.result("train")["history"])
    assert abs(mixed[-1]["validation_loss"] - last) < (first - last) / 4
    saved = load_model(bars_store / "model.keras")
    assert saved.decoder(np.zeros((1, 3), np.float32)).dtype == "float32"
