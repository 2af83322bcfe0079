"""Each preset beside its paper, or beside a plain VAE on equal terms."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .harness import data, print_table, scratch, train

# The test bound after ten million examples, read off figure 2 of Kingma and Welling (2014).
AEVB_MNIST = {3: -138.0, 10: -108.5, 20: -104.8}
AEVB_FREY = {2: 823, 10: 1171}
POSTERIORS = ("gaussian", "laplace", "student_t", "logistic", "uniform", "triangular", "elliptical")


def main() -> None:
    for benchmark in (aevb, frey, tutorial, iwae, vamp, tcvae, posteriors):
        benchmark()


def aevb() -> None:
    _figure_2("aevb", data("mnist"), AEVB_MNIST)


def frey() -> None:
    _figure_2("aevb-frey", data("frey/frey_rawface.mat"), AEVB_FREY)


def _figure_2(preset: str, source: Path, published: dict[int, float]) -> None:
    def rows() -> Iterator[tuple]:
        for latents, paper in published.items():
            settings = {"model.latent_size": latents, "evaluate.samples": 10}
            ours = train(source, preset=preset, settings=settings).metrics["test_elbo"]
            yield preset, latents, paper, f"{ours:.1f}", f"{ours - paper:+.1f}"

    print_table(("preset", "latents", "paper's test bound", "ours", "difference"), rows())


def tutorial() -> None:
    # Averaging divides the squared error by 784 and the KL by 8.
    _compare("tutorial", 10, {"summed": {}, "averaged": {"model.beta": 784 / 8}})


def iwae() -> None:
    _compare("iwae", 200, {"VAE, k = 5": {"model.objective": "elbo"}, "IWAE, k = 5": {}})


def vamp() -> None:
    _compare("vamp", 200, {"standard prior": {"model.prior": "standard"}, "VampPrior": {}})


def _compare(preset: str, samples: int, variants: dict[str, dict[str, Any]]) -> None:
    def rows() -> Iterator[tuple]:
        for name, settings in variants.items():
            settings |= {"evaluate.samples": samples}
            found = train(data("mnist"), preset=preset, settings=settings).metrics
            nll, kl, psnr = (f"{found[f'test_{key}']:.2f}" for key in ("nll", "kl", "psnr"))
            yield preset, name, nll, kl, found["active_units"], psnr

    header = ("preset", "variant", f"test NLL, {samples} samples", "KL", "active units", "PSNR")
    print_table(header, rows())


def tcvae() -> None:
    def rows() -> Iterator[tuple]:
        plain = {"model.objective": "elbo", "model.beta": 1}
        for name, settings in {"VAE": plain, "beta-TCVAE": {}}.items():
            settings |= {"data.variable": "x", "data.factors": "factors", "evaluate.samples": 10}
            runs = [train(file, preset="beta-tcvae", settings=settings, seed=s) for s in range(3)]
            gaps = [run.metrics["mig"] for run in runs]
            elbo = np.mean([run.metrics["test_elbo"] for run in runs])
            yield (
                name,
                ", ".join(f"{gap:.2f}" for gap in gaps),
                f"{np.mean(gaps):.2f}",
                f"{elbo:.1f}",
            )

    file = _rectangles()
    print_table(("model", "MIG at three seeds", "mean MIG", "test ELBO"), rows())


def _rectangles() -> Path:
    """White rectangles on 24 x 24 black pixels, at every place, width and height of a grid."""
    places, halves = np.arange(6, 18), np.arange(1, 7)
    factors = np.array(list(itertools.product(places, places, halves, halves)))
    inside = np.abs(np.arange(24) - factors[:, :2, None]) <= factors[:, 2:, None]
    x = np.uint8(255) * (inside[:, 0, :, None] & inside[:, 1, None, :])
    np.savez(file := scratch() / "rectangles.npz", x=x, factors=factors)
    return file


def posteriors() -> None:
    def rows() -> Iterator[tuple]:
        for name in (*POSTERIORS, "elliptical_t", "flow"):
            found = train("mnist-5k", settings={"model.posterior": name}).metrics
            figures = (found[f"test_{key}"] for key in ("nll", "elbo"))
            yield name, *(f"{figure:.1f}" for figure in figures)

    print_table(("posterior", "test NLL", "test ELBO"), rows())
