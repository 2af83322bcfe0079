"""What the tests of running in production share."""

import io
import json
import os
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import requests

VAE_TF = Path(sys.executable).with_name("vae-tf")
TINY = {
    "model.width": 8,
    "model.depth": 1,
    "model.latent_size": 3,
    "model.prior": "standard",
    "train.batch_size": 16,
    "train.learning_rate": 0.02,
    "train.steps": 120,
    "train.validate_every": 20,
    "train.checkpoint_seconds": 0,
    "train.keep": "last",
    "evaluate.samples": 5,
}
# Only ends a test that would otherwise hang.
PATIENCE = 600


def tiny(**changes):
    """Options for a very small run; `train__steps=5` sets `train.steps`."""
    settings = TINY | {key.replace("__", "."): value for key, value in changes.items()}
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def bars(count, seed=0):
    """Images of 8 x 6 pixels, each with one upright bar."""
    random = np.random.default_rng(seed)
    images = random.integers(40, size=(count, 8, 6), dtype=np.uint8)
    images[np.arange(count), :, random.integers(6, size=count)] += 200
    return images


def weights(model_file):
    """Every array of a .keras file, the optimiser's too."""
    found = {}
    with h5py.File(io.BytesIO(zipfile.ZipFile(model_file).read("model.weights.h5"))) as stored:
        stored.visititems(
            lambda name, item: found.update({name: item[()]} if hasattr(item, "dtype") else {})
        )
    assert found
    return found


def assert_same_bits(model_file, other_file):
    one, other = (
        {name: array.tobytes() for name, array in weights(file).items()}
        for file in (model_file, other_file)
    )
    assert one == other


def mlflow_client(store):
    """A client that knows nothing of vae-tf."""
    import mlflow

    uri = f"sqlite:///{store}/mlflow.db"
    return mlflow.MlflowClient(uri, uri)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, f"{process.args} ended with status {process.returncode}"
        assert time.monotonic() < deadline
        time.sleep(0.05)


def answers(url):
    try:
        return requests.get(url, timeout=PATIENCE).ok
    except requests.ConnectionError:
        return False


@contextmanager
def running(*command, env=None, **options):
    environment = os.environ | (env or {})
    with subprocess.Popen(
        list(map(str, command)), env=environment, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


@contextmanager
def serving(*arguments):
    """`vae-tf serve` or `vae-tf ui` on a free port: the process, and its address."""
    with running(VAE_TF, *arguments, "--port", 0, "--json", stdout=subprocess.PIPE) as process:
        printed = "".join(iter(lambda: process.stdout.readline().rstrip("}\n"), ""))
        url = json.loads(printed + "}")["url"]
        wait_until(lambda: answers(f"{url.partition('/#')[0]}/health"), process)
        yield process, url


def with_mishap(kind, pattern, count, *arguments):
    """The command line for `mishap.py`."""
    script = Path(__file__).with_name("mishap.py")
    return list(map(str, [sys.executable, script, kind, pattern, count, *arguments]))


def struck(*arguments, **options):
    command = with_mishap(*arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def assert_one_whole_mlflow_run(store, run_id):
    client = mlflow_client(store)
    experiment = client.get_experiment_by_name("vae-tf").experiment_id
    (run,) = client.search_runs([experiment])
    assert (run.info.run_id, run.info.status) == (run_id, "FINISHED")
    assert "vae-tf.failure" not in run.data.tags
    steps = [metric.step for metric in client.get_metric_history(run_id, "validation_loss")]
    assert sorted(steps) == list(range(0, 121, 20))
    assert len(client.get_metric_history(run_id, "test_nll")) == 1
    assert [str(model.status) for model in client.search_logged_models([experiment])] == ["READY"]
    artifacts = {artifact.path for artifact in client.list_artifacts(run_id)}
    assert {"report.html", "pictures", "model.keras", "config.json"} <= artifacts


def train_only(config, store, folder):
    """The run, and the result of its train stage, which saves the model in `folder`."""
    from vae_tf_pipeline import runner
    from vae_tf_pipeline.opening import open_run
    from vae_tf_pipeline.training import train

    open_run(run := runner.start(config, store))
    folder.mkdir(exist_ok=True)
    return run, train(run, folder, lambda entry: None)
