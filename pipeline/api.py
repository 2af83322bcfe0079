"""The pipeline from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import cluster, runner
from . import config as configuration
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
    init_from: str | None = None,
    store: str | os.PathLike = "mlruns",
) -> Run:
    """Ingests, trains, evaluates and exports, as `vae-tf train` does.

    `data` is a name, a path, a NumPy array or a DataFrame. `settings` holds dotted keys, like
    `{"model.latent_size": 8}`. On a cluster's workers, the process ends when the chief's does.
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
        "train.init_from": init_from,
        "seed": seed,
        "name": name,
    }
    overrides = {
        **(settings or {}),
        **{key: value for key, value in options.items() if value is not None},
    }
    chosen = configuration.load(preset, Path(config) if config else None, overrides)
    in_memory = None if is_named else data
    if cluster.is_worker():
        cluster.work(Path(store), in_memory)
        raise SystemExit
    run = runner.start(chosen, Path(store), in_memory=not is_named)
    return runner.complete(run, data=in_memory)
