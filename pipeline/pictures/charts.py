"""Charts that every run gets."""

from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

from .canvas import MODEL, REAL, canvas, shortened

MOST_LABELS = 20


def learning_curves(history: list[dict[str, float]], kept_step: int, folder: Path) -> None:
    # The untrained model's figures would flatten the rest.
    curves = pd.DataFrame(history[1:] or history)
    titles = {"elbo": "ELBO", "reconstruction": "Reconstruction term", "kl": "KL term"}
    with canvas(folder / "learning_curves.png", 10, 3.1) as figure:
        for axes, (name, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
            shown = curves.filter([name, f"validation_{name}"])
            for key, color in ((name, REAL), (f"validation_{name}", MODEL)):
                if key in shown:
                    label = "training" if key == name else "validation"
                    axes.plot(curves.step, shown[key], ".-", color=color, label=label, markersize=3)
            axes.axvline(kept_step, color="black", linestyle=":", linewidth=1, label="kept")
            settled = shown.iloc[len(shown) // 8 :].to_numpy()
            margin = 0.25 * np.ptp(settled) + 1e-3
            axes.set(
                title=title, xlabel="step", ylim=(settled.min() - margin, settled.max() + margin)
            )
        figure.axes[0].set_ylabel("nats per example")
        figure.axes[0].legend()


def kl_per_dimension(kl: np.ndarray, folder: Path) -> None:
    order = np.argsort(-kl)
    with canvas(folder / "kl_per_dimension.png", 7, 2.8) as figure:
        axes = figure.subplots()
        if len(kl) <= 40:
            axes.bar([str(index) for index in order], kl[order], color=MODEL)
        else:
            axes.stairs(kl[order], fill=True, color=MODEL)
        axes.set(title="KL per latent dimension", xlabel="latent, most used first", ylabel="nats")


def latent_map(
    z: np.ndarray, labels: np.ndarray | None, name: str | None, folder: Path
) -> np.ndarray:
    """Draws the embedding in a plane, and returns the points."""
    points, axis_names = _in_a_plane(z)
    x, y = points.T
    with canvas(folder / "latent_map.png", 6.5, 5.2) as figure:
        axes = figure.subplots()
        size = float(np.clip(8000 / len(z), 3, 30))
        counts = pd.Series(labels if labels is not None else []).value_counts()
        shown = sorted(counts.index[:MOST_LABELS])
        rest = ~np.isin(labels, shown) if labels is not None else np.ones(len(z), bool)
        axes.scatter(x[rest], y[rest], s=size, color="lightgrey" if shown else MODEL, linewidths=0)
        palette = matplotlib.colormaps["tab10" if len(shown) <= 10 else "tab20"]
        dots = [
            axes.scatter(
                x[labels == label], y[labels == label], s=size, color=palette(index), linewidths=0
            )
            for index, label in enumerate(shown)
        ]
        if shown:
            entries = [shortened(label) for label in shown]
            title, scale = shortened(name), (30 / size) ** 0.5
            figure.legend(dots, entries, title=title, loc="outside right upper", markerscale=scale)
        axes.set(
            title="Test examples in the latent space", xlabel=axis_names[0], ylabel=axis_names[1]
        )
    return points


def _in_a_plane(z: np.ndarray) -> tuple[np.ndarray, tuple[str, str]]:
    if z.shape[1] <= 2:
        return np.pad(z, [(0, 0), (0, 2 - z.shape[1])]), ("z0", "z1" if z.shape[1] == 2 else "")
    centred = z - z.mean(axis=0)
    _, directions = np.linalg.eigh(centred.T @ centred)
    return centred @ directions[:, :-3:-1], (
        "first principal component",
        "second principal component",
    )
