"""The pipeline from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import config as configuration
from . import runner
from .run import Run


def train(
    data: Any = None,
    *,
    test: str | os.PathLike | None = None,
    preset: str | None = None,
    config: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    time: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    name: str | None = None,
    label: str | None = None,
    id: str | None = None,
    ignore: Sequence[str] = (),
    store: str | os.PathLike = "mlruns",
) -> Run:
    """Ingests, trains, evaluates and exports, as `vae-tf train` does.

    `data` is a name, a path, a NumPy array or a DataFrame. `settings` holds dotted keys, like
    `{"model.latent_size": 8}`.
    """
    is_named = data is None or isinstance(data, str | os.PathLike)
    options = {
        "data.source": (data and os.fspath(data)) if is_named else type(data).__name__,
        "data.test": test and os.fspath(test),
        "data.label": label,
        "data.id": id,
        "data.ignore": ignore or None,
        "train.time": time,
        "train.epochs": epochs,
        "train.steps": steps,
        "seed": seed,
        "name": name,
    }
    overrides = {
        **(settings or {}),
        **{key: value for key, value in options.items() if value is not None},
    }
    chosen = configuration.load(preset, Path(config) if config else None, overrides)
    return runner.complete(runner.start(chosen, Path(store), None if is_named else data))
