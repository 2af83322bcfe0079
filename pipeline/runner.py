"""The order of the stages. Each writes its folder whole, so resuming is running what is missing."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .config import Config
from .environment import import_tensorflow
from .folders import whole_folder
from .ingest import ingest
from .run import RESULT, STAGES, Run, write_json


def start(config: Config, store: Path, data: Any = None) -> Run:
    """Ingests the data and records a new run, which has yet to be trained."""
    started = time.monotonic()
    dataset = ingest(config.data, store / "data", config.seed, data)
    ingested = {"fingerprint": dataset.fingerprint, "seconds": time.monotonic() - started}
    # Only now, so that bad input is refused without waiting for TensorFlow and MLflow.
    import_tensorflow()
    from .planning import plan
    from .tracking import Tracker

    planned = plan(config, dataset)
    return Run.create(store, Tracker(store).start(config.name), planned, ingested)


def complete(run: Run, again: Sequence[str] = ()) -> Run:
    """Runs the stages that are missing, and those in `again`."""
    import_tensorflow()
    from .tracking import Tracker

    tracker = Tracker(run.store)
    tracker.log_setup(run)
    try:
        for stage in STAGES:
            if stage in again or not run.is_done(stage):
                _run_stage(run, stage, tracker)
            tracker.log_stage(run, stage)
    except BaseException as error:
        tracker.finish(run, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise
    tracker.finish(run, "FINISHED")
    return run


def _run_stage(run: Run, stage: str, tracker: Any) -> None:
    from .evaluate import evaluate
    from .export import export
    from .training import train

    final = run.folder / stage
    if stage == "export":
        final /= str(int(run.export.name) + 1 if run.is_done(stage) else 1)
    started = time.monotonic()
    with whole_folder(final) as folder:
        if stage == "train":
            result = train(run, folder, lambda entry: tracker.log_step(run, entry))
        else:
            result = {"evaluate": evaluate, "export": export}[stage](run, folder)
        write_json(folder / RESULT, {"seconds": time.monotonic() - started} | result)
    if stage == "train":
        shutil.rmtree(run.folder / "checkpoints", ignore_errors=True)
