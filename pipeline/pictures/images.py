"""Sheets of decoded images."""

from pathlib import Path

import numpy as np
from scipy.special import ndtri

from vae_tf import VAE, synthesis

from ..examples import Examples, rows_per_batch
from .canvas import canvas


def draw_all(model: VAE, test: Examples, z: np.ndarray, kl: np.ndarray, folder: Path) -> None:
    shape = model.schema.shape
    across = 12 if shape[1] <= 64 else 6
    down = across // 2

    def decoded(points: np.ndarray, condition: np.ndarray) -> np.ndarray:
        """`points` is `[rows, columns, latent]`, with one condition for each row."""
        flat = Examples(points.reshape(-1, z.shape[1]), np.repeat(condition, points.shape[1]))
        parts = [
            model.likelihood.mean(model.decode(*part))
            for part in flat.chunks(rows_per_batch(model))
        ]
        return np.concatenate(parts).reshape(*points.shape[:2], *shape)

    def cycled(count: int, start: int = 0) -> np.ndarray:
        return (start + np.arange(count)) % len(z)

    shown = cycled(2 * across)
    originals = test.x[shown].reshape(2, across, *shape) / 255
    rebuilt = decoded(z[shown, None], test.condition[shown]).reshape(originals.shape)
    pairs = np.stack([originals, rebuilt], axis=1).reshape(4, across, *shape)
    _sheet(pairs, "Test images, each above its reconstruction", folder / "reconstructions.png")

    classes = np.arange(down * across) % min(across, len(model.classes) or 1)
    samples = synthesis.sample(model, down * across, (0, 0), classes).numpy()
    _sheet(samples.reshape(down, across, *shape), "Samples from the prior", folder / "samples.png")

    starts, ends, along = cycled(down), cycled(down, down), np.linspace(0, 1, across)[:, None]
    paths = z[starts, None] * (1 - along) + z[ends, None] * along
    title = "Interpolations between test images"
    _sheet(decoded(paths, test.condition[starts]), title, folder / "interpolations.png")

    busiest = np.argsort(-kl)[:down]
    walks = np.tile(z[0], (len(busiest), across, 1))
    for row, latent in enumerate(busiest):
        walks[row, :, latent] = z[:, latent].mean() + z[:, latent].std() * np.linspace(
            -3, 3, across
        )
    title = f"One latent moved in each row: {', '.join(f'z{latent}' for latent in busiest)}"
    _sheet(decoded(walks, test.condition[[0] * len(walks)]), title, folder / "traversals.png")

    if z.shape[1] == 2:  # Kingma and Welling (2014), figure 4
        side = ndtri((np.arange(20) + 0.5) / 20).astype(np.float32)
        grid = np.stack(np.meshgrid(side, -side), axis=-1)
        if model.spec.prior != "standard":
            grid = z.mean(axis=0) + z.std(axis=0) * grid
        _sheet(decoded(grid, test.condition[[0] * 20]), "The latent plane", folder / "manifold.png")


def _sheet(tiles: np.ndarray, title: str, file: Path) -> None:
    """`tiles` is `[rows, columns, height, width, channels]` in [0, 1]."""
    gap = max(1, tiles.shape[3] // 32)
    framed = np.pad(tiles, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=1)
    sheet = np.hstack(list(np.hstack(list(framed))))[:-gap, :-gap]
    width = min(9.0, 9.0 * sheet.shape[1] / sheet.shape[0])
    with canvas(file, max(width, 4), width * sheet.shape[0] / sheet.shape[1] + 0.4) as figure:
        axes = figure.subplots()
        axes.imshow(sheet.clip(0, 1), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
