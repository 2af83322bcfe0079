"""Many runs on the same data, nested under one MLflow run, and the best of them by validation."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vae_tf.errors import InputError, RunError

from . import cluster, runner
from .config import Config, validate
from .environment import import_tensorflow
from .folders import remove_folder
from .ranking import CRITERION, listed
from .records import Recorded, pick
from .run import Run

# The same for every trial, as an estimate from more samples would look better.
IMPORTANCE_SAMPLES = 50

logger = logging.getLogger(__name__)


class Sweep(Recorded):
    """The record's `trials` holds the settings and the result of each trial that has ended."""

    kind = "sweep"

    @property
    def runs(self) -> list[Run]:
        return [run for run in Run.all(self.store) if run.record.get("sweep") == self.id]

    @property
    def best(self) -> dict[str, Any] | None:
        scored = (trial for trial in self.record["trials"] if trial["value"] is not None)
        return min(scored, key=lambda trial: trial["value"], default=None)


def find_run_or_sweep(store: Path, reference: str) -> Recorded:
    """`latest` is a sweep if that is the last thing that the user started."""
    runs = [run for run in Run.all(store) if reference != "latest" or "sweep" not in run.record]
    both = sorted([*runs, *Sweep.all(store)], key=lambda work: work.record["created"])
    return pick(both, reference, store)


def start(config: Config, store: Path, vary: Sequence[str], trials: int | None) -> Sweep:
    from .search_space import SearchSpace

    SearchSpace(vary, trials, config)
    config = config.changed({"evaluate.samples": config.evaluate.samples or IMPORTANCE_SAMPLES})
    search = {"vary": list(vary), "most_trials": trials, "trials": []}
    return Sweep.create(store, config.name, **runner.beginning(config, store), **search)


def complete(sweep: Sweep) -> Sweep:
    from .search_space import SearchSpace

    base = validate(sweep.record["settings"])
    space = SearchSpace(sweep.record["vary"], sweep.record["most_trials"], base)
    with sweep.locked():
        cluster.join()
        _check_data(sweep, base)
        import_tensorflow()
        from .tracking import open_in_mlflow
        from .tracking.sweeps import tracked

        if sweep.is_new:
            open_in_mlflow(sweep)
        with tracked(sweep):
            for run in sweep.runs:
                if run.is_finished:
                    runner.complete(run)  # Sends whatever MLflow missed.
            while len(past := sweep.record["trials"]) < space.trials:
                settings = space.propose(past)
                logger.info("Trial %d of %d: %s", len(past) + 1, space.trials, listed(settings))
                sweep.update(trials=[*past, _try(sweep, base, len(past) + 1, settings)])
            if sweep.best is None:
                raise RunError(f"every trial failed; the first: {past[0]['failure']}")
    return sweep


def _check_data(sweep: Sweep, base: Config) -> None:
    """Bad data is the sweep's error and not each trial's, and all trials must see the same."""
    from .opening import ingest_for, with_parent

    try:
        fingerprint = ingest_for(sweep, with_parent(base, sweep.store)[0]).fingerprint
    except InputError:
        if sweep.is_new:
            remove_folder(sweep.folder)
        raise
    if sweep.record.get("fingerprint", fingerprint) != fingerprint:
        raise InputError(f"{base.data.source} has changed since sweep {sweep.name} began")
    sweep.update(fingerprint=fingerprint)


def _try(sweep: Sweep, base: Config, number: int, settings: dict[str, Any]) -> dict[str, Any]:
    from .training import TrainingDiverged

    trial = {"number": number, "settings": settings, "run_id": None, "value": None}
    run = next((run for run in sweep.runs if run.record["trial"] == number), None)
    try:
        if run is None:
            config = base.changed(settings | {"name": f"{sweep.name}-{number}"})
            origin = {key: sweep.record[key] for key in ("started_in", "server")}
            run = runner.start(config, sweep.store, sweep=sweep.id, trial=number, **origin)
        trial["value"] = runner.complete(run).metrics[CRITERION]
    except (InputError, TrainingDiverged) as error:
        logger.warning("Trial %d failed: %s", number, error)
        trial["failure"] = str(error)
    if run and not run.is_new:
        trial["run_id"] = run.id
        if run.result("ingest")["fingerprint"] != sweep.record["fingerprint"]:
            trial |= {"value": None, "failure": "the data changed during the sweep"}
    return trial
