"""The evaluate stage: figures and pictures of the trained model, on the test split."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from vae_tf import VAE, inference, metrics
from vae_tf.inputs import model_values
from vae_tf.schema import Images, Table
from vae_tf.seeds import substream

from .dataset import Split
from .examples import Examples, examples_of, rows_per_batch
from .pictures import charts, images, tables
from .progress import progress_bar
from .run import Run
from .synthetic import assess_synthetic
from .verdict import verdict

# Fixed, so that every run sees the same binarised test set.
SEED = 0
SAMPLE_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000)
VALIDATION_SAMPLES = 50
# The embedding's figures and pictures use at most this many examples and values of a split.
HEAD_ROWS, HEAD_VALUES = 5000, 2**26
# Importance samples are decoded this many feature values at a time, which stays in the cache.
VALUES_AT_ONCE = 2**20
# Feature maps are far larger than images, so convolutions get about this many samples at a time.
CONVOLVED_AT_ONCE = 128


class Embedded(NamedTuple):
    examples: Examples
    labels: np.ndarray | None
    factors: np.ndarray | None
    centers: np.ndarray
    spreads: np.ndarray


def evaluate(run: Run, folder: Path) -> dict[str, Any]:
    model, dataset, trained = run.model, run.dataset, run.result("train")
    samples = run.config.evaluate.samples or _affordable_samples(run)
    bounds = Bounds(model, samples)
    figures: dict[str, float] = {"importance_samples": samples}
    counts: dict[Split, int] = {"test": samples, "validation": min(samples, VALIDATION_SAMPLES)}
    for split, count in counts.items():
        batches = (examples_of(batch, model) for batch in dataset.batches(split, 64 * bounds.rows))
        with progress_bar(f"evaluate {split}", dataset.size(split), "example") as bar:
            means = bounds.means(batches, count, bar)
        figures |= {f"{split}_{name}": value for name, value in means.items()}
    figures["test_posterior_gap"] = -figures["test_elbo"] - figures["test_nll"]
    if model.likelihood.is_eight_bit:
        values = math.prod(model.schema.shape)
        figures["test_bits_per_dim"] = figures["test_nll"] / values / math.log(2)

    test = _embed(run, "test")
    prior_z = model.prior().sample(4096, seed=(SEED, 0)).numpy()
    prior_mean, prior_variance = prior_z.mean(axis=0), prior_z.var(axis=0)
    if model.spec.prior == "standard" and model.spec.levels == 1:
        prior_mean, prior_variance = np.zeros_like(prior_mean), np.ones_like(prior_variance)
    # With a handful of test rows, the spread of their centres says little.
    used = test if len(test.centers) >= 50 else _embed(run, "train")
    figures["active_units"] = metrics.active_units(used.centers, prior_variance)
    kl = metrics.kl_per_dimension(used.centers, used.spreads, prior_mean, prior_variance)
    figures |= _embedding_figures(run, test)

    charts.learning_curves(trained["history"], trained["metrics"]["kept_step"], folder)
    charts.kl_per_dimension(kl, folder)
    latent_map = charts.latent_map(test.centers, test.labels, dataset.label_name, folder)
    np.save(folder / "latent_map.npy", latent_map)
    if isinstance(model.schema, Images):
        figures |= _reconstruction_figures(run, test.examples)
        images.draw_all(model, test.examples, test.centers, kl, folder)
    if isinstance(model.schema, Table):
        real, synthetic, quality = assess_synthetic(run)
        figures |= quality
        tables.draw_all(real, synthetic, model.schema, folder)
    findings = verdict(run.config, figures | trained["metrics"], trained["history"])
    return {"metrics": figures, "kl_per_dimension": kl.tolist(), "verdict": findings}


class Bounds:
    """Mean bounds over a split, through one compiled function of one shape."""

    def __init__(self, model: VAE, samples: int) -> None:
        self.model, features = model, math.prod(model.likelihood.feature_shape)
        decoded = max(1, VALUES_AT_ONCE // max(features, 512))
        self.k = _largest_divisor(samples, min(decoded, 10))
        # The test set's binarisation follows from the rows, so they are the same for every network.
        self.rows = decoded // self.k
        if model.spec.network == "conv":
            self.k = _largest_divisor(self.k, math.ceil(CONVOLVED_AT_ONCE / self.rows))
        self._compiled = tf.function(self._estimate, jit_compile=model.prefers_xla, autograph=False)

    def means(self, batches: Iterable[Examples], samples: int, bar: Any) -> dict[str, float]:
        sums, seen, rounds = np.zeros(3), 0, np.int32(math.ceil(samples / self.k))
        for part in (chunk for batch in batches for chunk in batch.chunks(self.rows)):
            rows = len(part.x)
            full = np.arange(self.rows) % rows
            seed = np.array([SEED, seen], np.int32)
            estimates = self._compiled(part.x[full], part.condition[full], rounds, seed)
            sums += estimates.numpy()[:, :rows].sum(axis=1, dtype=float)
            seen += rows
            bar.update(rows)
        log_likelihood, reconstruction, kl = (sums / seen).tolist()
        elbo = reconstruction - kl
        return {"nll": -log_likelihood, "elbo": elbo, "reconstruction": reconstruction, "kl": kl}

    def _estimate(
        self, x: tf.Tensor, condition: tf.Tensor, rounds: tf.Tensor, seed: tf.Tensor
    ) -> tf.Tensor:
        x = self.model.likelihood.observe(model_values(x, self.model.schema), substream(seed, 0))
        return tf.stack(
            inference.estimate(self.model, x, self.k, rounds, substream(seed, 1), condition)[:3]
        )


def _largest_divisor(number: int, at_most: int) -> int:
    return max(divisor for divisor in range(1, at_most + 1) if number % divisor == 0)


def _affordable_samples(run: Run) -> int:
    """Decoding a sample costs a sixth of training on an example, so this takes far less time."""
    config = run.config
    trained_on = run.result("train")["metrics"]["steps"] * config.train.batch_size
    affordable = trained_on * config.model.samples / max(run.dataset.size("test"), 200)
    return max(count for count in SAMPLE_COUNTS if count <= max(affordable, 5))


def _embed(run: Run, split: Split) -> Embedded:
    model = run.model
    batch = run.dataset.head(split, min(HEAD_ROWS, HEAD_VALUES // math.prod(model.schema.shape)))
    examples = examples_of(batch, model)
    encodings = (
        model.encode(model_values(part.x, model.schema), part.condition)
        for part in examples.chunks(rows_per_batch(model))
    )
    centers, spreads = zip(*((each.center(), each.spread()) for each in encodings), strict=True)
    return Embedded(examples, batch.labels, batch.factors, *map(np.concatenate, (centers, spreads)))


def _embedding_figures(run: Run, test: Embedded) -> dict[str, float]:
    figures = {}
    if test.labels is not None and len(run.dataset.label_values) > 1 and not run.model.classes:
        train = _embed(run, "train")
        assert train.labels is not None
        if len(set(train.labels)) > 1:
            pairs = (train.centers, train.labels, test.centers, test.labels)
            figures["probe_accuracy"] = metrics.probe_accuracy(*pairs)
    if test.factors is not None:
        figures["mig"] = metrics.mutual_information_gap(test.centers, test.factors)
    return figures


def _reconstruction_figures(run: Run, test: Examples) -> dict[str, float]:
    """PSNR in dB, as a mean over images, beside that of the training split's mean image."""
    model, errors = run.model, []
    for part in test.chunks(rows_per_batch(model)):
        x = part.x / np.float32(255)
        guesses = (model(tuple(part)).numpy().reshape(x.shape), model.encoder_inputs.mean.numpy())
        errors.append([np.mean((x - guess) ** 2, axis=1) for guess in guesses])
    psnr = -10 * np.log10(np.concatenate(errors, axis=1).clip(min=1e-10)).mean(axis=1)
    return {"test_psnr": float(psnr[0]), "mean_image_psnr": float(psnr[1])}
