"""Test NLL against training time, with dynamic binarisation."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from vae_tf_pipeline.pictures.canvas import MODEL, canvas

from .harness import ROOT, data, fashion_mnist, peer, peer_minute, print_table, train

# With 5,000, evaluating takes longer than training.
SAMPLES = int(os.environ.get("VAE_TF_BENCH_SAMPLES", "5000"))
HEADER = ("data", "model", "peer-minutes", "seconds", "test NLL", "samples")
OURS = "vae-tf with `--time`"
PEER_COLOURS = {"VAE": "#8a94a3", "IWAE": "#b08a3e", "VAMP": "#5f9672"}
PUBLISHED = {
    "IWAE, 3,280 epochs": 84.78,
    "two-level VampPrior": 81.56,
    "convolutional VampPrior": 79.67,
}


def main() -> None:
    print_table(HEADER, _ours("MNIST", data("mnist"), 1))


def defaults() -> None:
    print_table(HEADER, _ours("MNIST", data("mnist"), None))


def long() -> None:
    print_table(HEADER, _ours("MNIST", data("mnist"), 10, 60))


def fashion() -> None:
    print_table(HEADER, _ours("Fashion-MNIST", fashion_mnist(), 10))


def peers() -> None:
    def rows() -> Iterator[tuple]:
        for kind in PEER_COLOURS:
            for minutes in (1, 10):
                spent = minutes * peer_minute()
                nll = peer("pythae_vae", "nll_after", data("mnist"), kind, spent, SAMPLES)
                figures = minutes, f"{spent:.0f}", f"{nll:.2f}", SAMPLES
                yield "MNIST", f"pythae's {kind}", *figures

    print_table(HEADER, rows())


def plot() -> None:
    """Draws the README's picture from the table in docs/benchmarks.md."""
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    lines = [line.strip("| ") for line in page.splitlines() if line.startswith("| MNIST | ")]
    rows = (line for line in lines if line.count("|") == len(HEADER) - 1)
    table = pd.read_csv(io.StringIO("\n".join(rows)), sep=r" \| ", names=HEADER, engine="python")
    colours = {OURS: MODEL} | {f"pythae's {kind}": each for kind, each in PEER_COLOURS.items()}
    with canvas(file := ROOT / "docs/images/time-to-quality.png", 7.5, 4) as figure:
        axes = figure.subplots()
        for model, colour in colours.items():
            points = table[table["model"] == model]
            name = model.removesuffix(" with `--time`")
            axes.plot(points["seconds"] / 60, points["test NLL"], "o-", color=colour, label=name)
        for name, nll in PUBLISHED.items():
            axes.axhline(nll, color="#c4c9d1", linestyle=":", zorder=0)
            place = axes.get_yaxis_transform()
            axes.text(1, nll - 0.2, f"published: {name}", transform=place, ha="right", va="top")
        axes.set(xscale="log", xlim=(1, 150), xlabel="minutes of training on two CPU cores")
        axes.set(ylabel="MNIST test NLL in nats (lower is better)", ylim=(78.5, None))
        axes.set_xticks(ticks := (1, 2, 5, 10, 20, 50, 100), map(str, ticks))
        axes.legend(loc="upper right")
    print(file)


def _ours(name: str, source: Path, *budgets: float | None) -> Iterator[tuple]:
    unit = peer_minute()
    for minutes in budgets:
        settings = {"model.likelihood": "bernoulli", "evaluate.samples": SAMPLES}
        run = train(source, time=minutes and minutes * unit, settings=settings)
        spent, nll = run.result("train")["seconds"], run.metrics["test_nll"]
        model = OURS if minutes else "vae-tf with defaults"
        yield name, model, f"{spent / unit:.2f}", f"{spent:.0f}", f"{nll:.2f}", SAMPLES
