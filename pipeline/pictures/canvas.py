"""The look that all charts share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.size": 9,
    "legend.frameon": False,
    # Users' names stay text: "$" must not start a formula.
    "text.parse_math": False,
}
REAL, MODEL = "#8a94a3", "#1f66c1"


@contextmanager
def canvas(file: Path, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(file, dpi=110)


def shortened(text: object, length: int = 24) -> str:
    words = str(text)
    return words if len(words) <= length else f"{words[: length - 1]}…"
