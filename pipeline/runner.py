"""The order of the stages. Each writes its folder whole, so resuming is running what is missing."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vae_tf.errors import InputError, RunError

from . import cluster
from .config import Config
from .environment import import_tensorflow
from .folders import remove_folder, remove_partials, whole_folder, write_json
from .run import RESULT, STAGES, Run, find_run

if TYPE_CHECKING:
    from .tracking import Tracker

# TensorFlow, HDF5 and Arrow each report a full disk as an error of their own.
FULL_DISK = re.compile("No space left on device|Disk quota exceeded|File too large")


def start(config: Config, store: Path, **record: Any) -> Run:
    """Records a new run, for `complete` to carry out."""
    return Run.create(store, config.name, **beginning(config, store) | record)


def beginning(config: Config, store: Path) -> dict[str, Any]:
    """What must be on record for the work to be begun later, by another process."""
    if reference := config.train.init_from:
        # By its id, as `latest` is about to mean the new run.
        config = config.changed({"train.init_from": find_run(store, reference).id})
    return {"started_in": str(Path.cwd()), "settings": config.given()}


def complete(
    run: Run, again: str | None = None, overrides: Mapping[str, Any] | None = None, data: Any = None
) -> Run:
    """Runs the stages that are missing, and the stage `again` with `overrides` to the config."""
    with run.locked():
        try:
            if not again:
                cluster.join()
            remove_partials(run.folder)
            remove_partials(run.folder / "export")
            if run.is_new:
                _open(run, data)
            _run_tracked(run, again, dict(overrides or {}))
        except BaseException as error:
            _note_failure(run, error)
            if (full := FULL_DISK.search(str(error))) and not isinstance(error, RunError):
                raise RunError(
                    f"cannot write in {run.store}: {full[0]}. "
                    f"Make room, and `vae-tf resume {run.id}` goes on"
                ) from error
            raise
    return run


def _open(run: Run, data: Any) -> None:
    from .opening import open_run

    try:
        open_run(run, data)
    except InputError:
        # Bad input leaves no run behind.
        remove_folder(run.folder)
        raise


def _run_tracked(run: Run, again: str | None, overrides: dict[str, Any]) -> None:
    from .report import write_report
    from .tracking import Tracker

    if run.record.get("failure"):
        run.update(failure=None)
    with Tracker(run) as tracker:
        for stage in STAGES:
            if stage == again or not run.is_done(stage):
                tracker.send_missing()
                _run_stage(run, stage, tracker, overrides if stage == again else {})
        remove_folder(run.folder / "checkpoints")
        if not run.report.exists():
            write_report(run)


def _run_stage(run: Run, stage: str, tracker: "Tracker", overrides: dict[str, Any]) -> None:
    import_tensorflow()
    from vae_tf.serving.warmup import write_warmup_requests

    from .evaluate import evaluate
    from .export import export
    from .training import train

    final = run.folder / stage
    if stage == "export":
        final /= str(int(run.export.name) + 1 if run.is_done(stage) else 1)
    before, started = run.config, time.monotonic()
    try:
        with whole_folder(final) as folder:
            if overrides:
                run.amend_config(overrides)
            if stage == "train":
                result = train(run, folder, tracker.log_step)
            elif stage == "evaluate":
                result = evaluate(run, folder)
            else:
                result = export(run, folder)
                write_warmup_requests(folder)
            write_json(folder / RESULT, {"seconds": time.monotonic() - started} | result)
            run.report.unlink(missing_ok=True)
    except BaseException:
        if overrides:
            run.write_config(before)
        raise


def _note_failure(run: Run, error: BaseException) -> None:
    if not run.folder.exists() or run.is_finished:
        return
    if isinstance(error, KeyboardInterrupt):
        error.add_note(f"`vae-tf resume {run.id}` goes on from here.")
    else:
        with suppress(OSError):
            run.update(failure=str(error) or type(error).__name__)
