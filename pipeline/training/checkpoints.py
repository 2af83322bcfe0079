"""Everything that training needs in order to go on exactly where it was."""

import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vae_tf import VAE

from ..folders import remove_partials, whole_file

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
    arrays = snapshot(model) + progress.best
    counters = json.dumps({**vars(progress), "best": [], "arrays": len(arrays)})
    remove_partials(folder)
    with whole_file(folder / f"{progress.step:010}.npz") as partial, partial.open("wb") as file:
        np.savez(file, *arrays, counters=counters)
        file.flush()
        os.fsync(file.fileno())
    for old in sorted(folder.glob("*.npz"))[:-KEPT]:
        old.unlink()


def load(folder: Path, model: VAE) -> Progress | None:
    """The newest checkpoint that is whole, as its ZIP checksums tell."""
    for path in sorted(folder.glob("*.npz"), reverse=True):
        try:
            with np.load(path) as stored:
                if stored.zip.testzip():
                    raise ValueError("wrong checksum")
                counters = json.loads(str(stored["counters"]))
                values = [stored[f"arr_{index}"] for index in range(counters.pop("arrays"))]
        except Exception as error:  # Damage can show as almost any error of the ZIP reader.
            logger.warning("Passing over the damaged checkpoint %s: %s", path, error)
            # Out of the way, or it would count among the newest that are kept.
            path.replace(path.with_suffix(".damaged"))
            continue
        size = len(_variables(model))
        restore(model, values[:size])
        return Progress(**counters | {"best": values[size:]})
    return None
