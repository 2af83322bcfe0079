"""Everything that training needs in order to go on exactly where it was."""

import json
import logging
import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vae_tf import VAE

KEPT = 2

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    smoothed: list[float] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0
    best_loss: float = float("inf")
    # The model's and the optimiser's variables at `best_step`.
    best: list[np.ndarray] = field(default_factory=list)


def snapshot(model: VAE) -> list[np.ndarray]:
    return [variable.numpy() for variable in _variables(model)]


def restore(model: VAE, values: list[np.ndarray]) -> None:
    for variable, value in zip(_variables(model), values, strict=True):
        variable.assign(value)


def _variables(model: VAE) -> list:
    metrics = {id(variable) for variable in model.metrics_variables}
    own = [variable for variable in model.variables if id(variable) not in metrics]
    return own + model.optimizer.variables


def save(folder: Path, model: VAE, progress: Progress) -> None:
    folder.mkdir(exist_ok=True)
    counters = json.dumps({**vars(progress), "best": []})
    partial = folder / ".partial"
    with partial.open("wb") as file:
        np.savez(file, *snapshot(model), *progress.best, counters=counters)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(folder / f"{progress.step:010}.npz")
    for old in sorted(folder.glob("*.npz"))[:-KEPT]:
        old.unlink()


def load(folder: Path, model: VAE) -> Progress | None:
    """The newest checkpoint that is whole, as its ZIP checksums tell."""
    for path in sorted(folder.glob("*.npz"), reverse=True):
        try:
            with np.load(path) as stored:
                values = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
                counters = json.loads(str(stored["counters"]))
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError) as error:
            logger.warning("Passing over the damaged checkpoint %s: %s", path, error)
            continue
        restore(model, values[: len(values) // 2])
        return Progress(**counters | {"best": values[len(values) // 2 :]})
    return None
