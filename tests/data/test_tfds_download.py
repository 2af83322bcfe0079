"""The real download path of TensorFlow Datasets, against a server on the loopback interface."""

import gzip
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import tensorflow_datasets as tfds
from numpy.testing import assert_array_equal
from tensorflow_datasets.image_classification import mnist
from urllib3.util import connection

DIGITS = np.random.default_rng(0).integers(0, 256, (20, 28, 28), np.uint8)


@pytest.fixture(autouse=True)
def small_mnist(monkeypatch, tmp_path):
    """The catalogue's own builder, expecting few digits and keeping them in a fresh folder."""
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 20)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 5)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def test_download(saved, tmp_path, monkeypatch, ingested):
    for split in ("train", "t10k"):
        labels = (np.arange(20, dtype=np.uint8) % 10).tobytes()
        saved(gzip.compress(bytes(16) + DIGITS.tobytes()), f"www/{split}-images-idx3-ubyte.gz")
        saved(gzip.compress(bytes(8) + labels), f"www/{split}-labels-idx1-ubyte.gz")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(mnist.MNIST, "URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            dataset = ingested("mnist")
        finally:
            server.shutdown()
    assert dataset.description["rows"] == {
        "train": 16,
        "validation": 2,
        "calibration": 2,
        "test": 5,
    }
    [test] = dataset.batches("test", 10)
    assert_array_equal(test.examples[np.argsort(test.labels), ..., 0], DIGITS[:5])


def test_a_failed_download_is_reported_without_retries(monkeypatch, refusal):
    attempts, connect = [], connection.create_connection

    def counted(address, timeout, **options):
        attempts.append(timeout)
        return connect(address, timeout, **options)

    monkeypatch.setattr(connection, "create_connection", counted)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(mnist.MNIST, "URL", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        assert "could not download mnist" in refusal("mnist")
    # Four files, each tried once at most, and never without a limit on the wait.
    assert 0 < len(attempts) <= 4
    assert None not in attempts


def test_names_that_cannot_be_used(refusal):
    assert "Did you mean 'fashion_mnist'" in refusal("fashion_mnst")
    assert "no image data set" in refusal("iris")
