"""The same network, batch and optimiser in each tool, on MNIST."""

import statistics
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from vae_tf import VAE
from vae_tf_pipeline.evaluate import Bounds
from vae_tf_pipeline.examples import Examples
from vae_tf_pipeline.progress import progress_bar

from .harness import REPEATS, data, peer, print_table, scratch, seconds, steady_rate, train

BATCH, EPOCHS = 100, 2
NETWORK = {"latent_size": 20, "width": 512, "depth": 1, "activation": "relu"}
NETWORK |= {"prior": "standard", "likelihood": "bernoulli"}
# One product a layer forward and two backward, but the first layer needs no input gradient.
FLOP_PER_EXAMPLE = 2 * (5 * 784 * 512 + 3 * 512 * 60)
NLL_ROWS, NLL_SAMPLES = 100, 5000
CONV = {"network": "conv", "finest_grid": 8, "width": 32, "depth": 2}
CONV |= {"prior": "standard", "likelihood": "bernoulli"}
CONV_BATCH, CONV_STEPS = 64, 300


def main() -> None:
    dense()
    conv()


def dense() -> None:
    run, file = _train(NETWORK, BATCH, 600)
    x = np.load(file)
    pythae = statistics.median(
        peer("pythae_vae", "training_seconds", data("mnist"), EPOCHS) for _ in range(REPEATS)
    )
    rates = {
        "vae-tf pipeline": steady_rate(run),
        "`VAE.fit`": _fit_rate(VAE((28, 28, 1), **NETWORK), x),
        "JAX `scan`": peer("jax_vae", "examples_per_second", file, BATCH, REPEATS),
        "plain Keras `fit`": _fit_rate(PlainVAE(), x),
        "pythae": EPOCHS * 60_000 / pythae,
    }
    ours, limit = rates["vae-tf pipeline"], _matmul_peak() / FLOP_PER_EXAMPLE
    rows = (
        (name, f"{rate:,.0f}", f"{ours / rate:.2f}", f"{rate / limit:.0%}")
        for name, rate in rates.items()
    )
    print_table(("training", "examples a second", "pipeline's ratio", "of the matmul peak"), rows)

    bounds, test = (
        Bounds(run.model, NLL_SAMPLES),
        [Examples(x[:NLL_ROWS], np.zeros(NLL_ROWS, np.int32))],
    )
    with progress_bar("log-likelihood", None, "example") as bar:
        spent_here = seconds(lambda: bounds.means(test, NLL_SAMPLES, bar))
    arguments = data("mnist"), NLL_ROWS, NLL_SAMPLES
    theirs = statistics.median(
        peer("pythae_vae", "likelihood_seconds", *arguments) for _ in range(REPEATS)
    )
    spans = {"vae-tf": spent_here, "pythae's `get_nll`": theirs}
    rows = (
        (name, f"{NLL_ROWS * NLL_SAMPLES / s:,.0f}", f"{s / spent_here:.2f}")
        for name, s in spans.items()
    )
    print_table(("log-likelihood", "samples a second", "vae-tf's ratio"), rows)


def conv() -> None:
    run, file = _train(CONV, CONV_BATCH, CONV_STEPS)
    sizes = CONV["width"], CONV["depth"], CONV_BATCH, CONV_STEPS, REPEATS
    ours, theirs = steady_rate(run), peer("torch_conv", "examples_per_second", file, *sizes)
    rates = {"vae-tf pipeline": ours, "eager PyTorch": theirs}
    rows = ((name, f"{rate:,.0f}", f"{ours / rate:.2f}") for name, rate in rates.items())
    print_table(("training with convolutions", "examples a second", "pipeline's ratio"), rows)


def _train(network: dict[str, Any], batch: int, span: int) -> tuple[Any, Path]:
    """A run that validates every `span` steps, and a file of its training pixels for the peers."""
    settings = {f"model.{key}": value for key, value in network.items()}
    settings |= {"train.batch_size": batch, "train.optimizer": "adam", "train.clip_norm": 0}
    settings |= {"train.learning_rate": 1e-3, "train.validate_every": span, "evaluate.samples": 1}
    run = train(data("mnist"), steps=span * (REPEATS + 1), settings=settings)
    pixels = np.float32(run.dataset.pixels("train").reshape(-1, 784) / 255)
    np.save(file := scratch() / "pixels.npy", pixels)
    return run, file


class PlainVAE(keras.Model):
    """As one would write it by hand, with Keras's defaults."""

    def __init__(self) -> None:
        super().__init__()
        dense = keras.layers.Dense
        self.encoder = keras.Sequential([dense(512, "relu"), dense(40)])
        self.decoder = keras.Sequential([dense(512, "relu"), dense(784)])
        self.seeds = keras.random.SeedGenerator(0)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        mean, log_variance = ops.split(self.encoder(x), 2, axis=1)
        noise = keras.random.normal(ops.shape(mean), seed=self.seeds)
        logits = self.decoder(mean + ops.exp(log_variance / 2) * noise)
        kl = ops.sum(mean**2 + ops.exp(log_variance) - log_variance - 1, axis=1) / 2
        self.add_loss(ops.mean(ops.sum(ops.binary_crossentropy(x, logits, True), axis=1) + kl))
        return logits


def _fit_rate(model: keras.Model, x: np.ndarray) -> float:
    """The median over epochs after the first, which compiles."""
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.compile("adam")
    model.fit(x, batch_size=BATCH, epochs=REPEATS + 1, verbose=0, callbacks=[clock])
    return len(x) / np.median(np.diff(ends))


def _matmul_peak(size: int = 3072) -> float:
    square = tf.random.normal([size, size])
    return 2 * size**3 / seconds(lambda: (square @ square).numpy(), 5)
