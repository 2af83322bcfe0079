"""Test NLL against training time, with dynamic binarisation."""

from collections.abc import Iterator
from pathlib import Path

from .harness import data, fashion_mnist, peer, peer_minute, print_table, train

SAMPLES = 5000
# pythae's `get_nll` is slow, so it gets a tenth of the test set.
PEER_ROWS, PEER_SAMPLES = 1000, 1000
HEADER = ("data", "model", "peer-minutes", "seconds", "test NLL", "samples")


def main() -> None:
    print_table(HEADER, _ours("MNIST", data("mnist"), 1))


def defaults() -> None:
    print_table(HEADER, _ours("MNIST", data("mnist"), None))


def peers() -> None:
    def rows() -> Iterator[tuple]:
        for kind in ("VAE", "IWAE", "VAMP"):
            arguments = data("mnist"), kind, peer_minute(), PEER_ROWS, PEER_SAMPLES
            nll = peer("pythae_vae", "nll_after", *arguments)
            yield "MNIST", f"pythae's {kind}", 1, f"{peer_minute():.0f}", f"{nll:.2f}", PEER_SAMPLES

    print_table(HEADER, rows())


def long() -> None:
    print_table(HEADER, _ours("MNIST", data("mnist"), 10, 60))
    print_table(HEADER, _ours("Fashion-MNIST", fashion_mnist(), 10))


def _ours(name: str, source: Path, *budgets: float | None) -> Iterator[tuple]:
    unit = peer_minute()
    for minutes in budgets:
        settings = {"model.likelihood": "bernoulli", "evaluate.samples": SAMPLES}
        run = train(source, time=minutes and minutes * unit, settings=settings)
        spent, nll = run.result("train")["seconds"], run.metrics["test_nll"]
        model = "vae-tf with `--time`" if minutes else "vae-tf with defaults"
        yield name, model, f"{spent / unit:.2f}", f"{spent:.0f}", f"{nll:.2f}", SAMPLES
