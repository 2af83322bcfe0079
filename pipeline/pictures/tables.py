"""Real rows against synthetic ones."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from vae_tf.fidelity import association
from vae_tf.schema import Column, Table

from .canvas import MODEL, REAL, canvas, shortened

MOST_COLUMNS, MOST_CATEGORIES, ACROSS = 24, 8, 4


def draw_all(real: pd.DataFrame, synthetic: pd.DataFrame, table: Table, folder: Path) -> None:
    varying = [column for column in table.modelled if column.kind != "constant"] or [
        *table.modelled
    ]
    columns = varying[:MOST_COLUMNS]
    part = f" (the first {len(columns)} of {len(varying)} columns)" * (len(columns) < len(varying))
    down = math.ceil(len(columns) / ACROSS)
    with canvas(folder / "columns.png", 11, 1.8 * down + 0.4) as figure:
        figure.suptitle(f"Training rows (grey) and synthetic rows (blue){part}")
        for position, column in enumerate(columns, 1):
            axes = figure.add_subplot(down, ACROSS, position, title=shortened(column.name, 30))
            compare = _histograms if column.marginal else _bars
            compare(axes, real[column.name], synthetic[column.name], column)

    with canvas(folder / "correlations.png", 11, 5.4) as figure:
        figure.suptitle(
            f"Correlation of numbers, and Cramér's V where a column is categorical{part}"
        )
        panels, names = figure.subplots(1, 2, sharey=True), [shortened(c.name, 18) for c in columns]
        for axes, title, frame in zip(
            panels, ("Training", "Synthetic"), (real, synthetic), strict=True
        ):
            image = axes.imshow(association(frame, columns), cmap="RdBu_r", vmin=-1, vmax=1)
            axes.set_xticks(range(len(names)), names, rotation=90)
            axes.set_yticks(range(len(names)), names)
            axes.set_title(f"{title} rows")
        figure.colorbar(image, ax=panels, shrink=0.7)


def _histograms(axes: Axes, real: pd.Series, synthetic: pd.Series, column: Column) -> None:
    real, synthetic = real.dropna(), synthetic.dropna()
    low, high = np.quantile(pd.concat([real, synthetic]), [0.002, 0.998]) if len(real) else (0, 1)
    # Edges between the values that the column can take, so that rounding makes no comb.
    decimals = column.marginal.decimals if column.marginal else None
    step = 10.0**-decimals if decimals is not None else (high - low) / 3000 or 1.0
    width = step * max(1, math.ceil((high - low) / step / 30))
    edges = low - step / 2 + width * np.arange(math.floor((high - low) / width) + 2)
    places = pd.to_datetime(edges, unit="s") if column.kind == "date" else edges
    for values, color, filled in ((real, REAL, True), (synthetic, MODEL, False)):
        shares = np.histogram(values, edges)[0] / max(1, len(values))
        axes.stairs(
            shares, places, color=color, fill=filled, alpha=0.5 if filled else 1, linewidth=1.3
        )
    axes.set_yticks([])
    if column.kind == "date":
        ends = pd.to_datetime(edges[[0, -1]], unit="s")
        axes.set_xticks(ends, ends.strftime("%Y-%m-%d" if high - low > 2 * 86400 else "%H:%M"))
    else:
        axes.locator_params("x", nbins=3)


def _bars(axes: Axes, real: pd.Series, synthetic: pd.Series, column: Column) -> None:
    # Stored categories only: rare values stay out of pictures too.
    commonest = [
        column.categories[index] for index in np.argsort(column.shares)[::-1][:MOST_CATEGORIES]
    ]
    places = np.arange(len(commonest))
    for values, color, shift in ((real, REAL, -0.2), (synthetic, MODEL, 0.2)):
        axes.barh(
            places + shift, [(values == value).mean() for value in commonest], 0.4, color=color
        )
    axes.set_yticks(places, [shortened(value, 14) for value in commonest], fontsize=7)
    axes.invert_yaxis()
