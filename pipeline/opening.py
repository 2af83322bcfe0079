"""From a new run to one that can be trained: its data, its full config, and its id in MLflow."""

import hashlib
import json
import logging
import shutil
import time
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from vae_tf.errors import InputError
from vae_tf.schema import Images, Schema

from .config import Config
from .dataset import Dataset
from .environment import import_tensorflow, versions
from .folders import whole_folder, write_json
from .ingest import ingest
from .inheritance import check_fit, inherit
from .records import Recorded
from .run import MODEL, RESULT, Run, find_run

logger = logging.getLogger(__name__)


def open_run(run: Run, data: Any = None) -> None:
    """Can be cut short and repeated; only its last step makes any of it count."""
    config, parent = with_parent(run.config, run.store)
    started = time.monotonic()
    dataset = ingest_for(run, config, data)
    seconds = time.monotonic() - started
    # Only now, so that bad input is refused without waiting for TensorFlow and MLflow.
    import_tensorflow()
    from .planning import plan
    from .tracking import open_in_mlflow

    if parent:
        check_fit(parent, dataset)
    config = _shared_evenly(plan(config, dataset))
    units = _units(config, parent.model.schema if parent else dataset.schema)
    with whole_folder(run.folder / "ingest") as folder:
        result = {"fingerprint": dataset.fingerprint, "units": units, "seconds": seconds}
        write_json(folder / RESULT, result)
        if parent:
            shutil.copyfile(parent.model_file, folder / MODEL)
    run.write_config(config)
    write_json(run.folder / "environment.json", versions())
    open_in_mlflow(run)


def with_parent(config: Config, store: Path) -> tuple[Config, Run | None]:
    if not config.train.init_from:
        return config, None
    parent = find_run(store, config.train.init_from)
    return inherit(config, parent), parent


def ingest_for(work: Recorded, config: Config, data: Any = None) -> Dataset:
    """Relative paths mean what they meant where the work was started."""
    started_in = Path(work.record["started_in"])
    with chdir(started_in) if started_in.is_dir() else nullcontext():
        if data is None and work.record.get("in_memory"):
            raise InputError(f"{work.name} stopped before its data was stored; call train() again")
        return ingest(config.data, work.store / "data", config.seed, data)


def _shared_evenly(config: Config) -> Config:
    from .training import replicas

    count, size = replicas.count(), config.train.batch_size
    if size % count == 0:
        return config
    size = max(count, size - size % count)
    logger.info("Using batches of %d, which %d replicas can share evenly.", size, count)
    return config.changed({"train.batch_size": size})


def _units(config: Config, schema: Schema) -> str:
    """Equal for models whose log-likelihoods of the same examples can be compared."""
    model = config.model
    # A table's densities are over its standardised values, cut into bins.
    values = schema.shape if isinstance(schema, Images) else [schema.model_dump_json(), model.bins]
    facts = json.dumps([values, model.likelihood, model.conditional])
    return hashlib.sha256(facts.encode()).hexdigest()[:16]
