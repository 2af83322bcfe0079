"""The checks that a run must pass to become the champion."""

import difflib
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vae_tf.errors import InputError, RunError
from vae_tf.schema import cells
from vae_tf.serving.served import Served

from .config import PromoteConfig
from .dataset import Batch
from .run import Run
from .tracking import Connection, Tracker
from .tracking.champion import UNITS_TAG, Champion
from .tracking.registry import export_of

COMPARED_ROWS, COMPARED_VALUES = 5000, 2**23
HIDDEN_SHARE = 0.25


class Check(NamedTuple):
    passed: bool
    text: str


def promote(run: Run, config: PromoteConfig) -> dict[str, Any]:
    """Registers nothing unless every check passes."""
    checks = [_export_check(run), *_threshold_checks(run, config)]
    with run.locked(), Tracker(run) as tracker:
        pass
    if tracker.problem:
        raise RunError(f"run {run.name} was not promoted, as MLflow lacks a part of it")
    champion = Champion(Connection.of(run), config.name)
    model_id, version = champion.model_of(run.id), champion.version
    is_champion = champion.is_held_by(model_id)
    if version and not is_champion and all(check.passed for check in checks):
        checks.append(_contest(run, champion, config.tolerance))
    passed = all(check.passed for check in checks)
    if passed and not is_champion:
        findings = "\n\n".join(check.text for check in checks)
        version = champion.replace(run.id, model_id, run.result("ingest")["units"], findings)
    return {
        "promoted": passed,
        "run_id": run.id,
        "name": config.name,
        "model": champion.reference,
        "version": version and int(version.version),
        "checks": [check._asdict() for check in checks],
    }


def _export_check(run: Run) -> Check:
    """An export that differs from the trained model is never kept, but it may since be damaged."""
    difference = run.result("export")["metrics"]["export_difference"]
    try:
        Served(run.export).sample(1)
    except Exception as error:
        return Check(False, f"The export does not work ({error}); try `vae-tf export {run.id}`")
    return Check(True, f"The export works, and agreed with the trained model to {difference:.1g}")


def _threshold_checks(run: Run, config: PromoteConfig) -> list[Check]:
    checks, metrics = [], run.metrics
    for side, limits in (("at_most", config.at_most), ("at_least", config.at_least)):
        for name, limit in limits.items():
            if name not in metrics:
                close = difflib.get_close_matches(name, metrics, n=3, cutoff=0)
                raise InputError(
                    f"promote.{side}.{name}: run {run.name} has no such metric; "
                    f"the nearest are {', '.join(close)}"
                )
            holds = metrics[name] <= limit if side == "at_most" else metrics[name] >= limit
            bound = f"{side.replace('_', ' ')} {limit:g}"
            checks.append(Check(holds, f"{name} is {metrics[name]:.6g}, and must be {bound}"))
    return checks


def _contest(run: Run, champion: Champion, tolerance: float) -> Check:
    """Both exports on the run's validation examples, whatever the champion was trained on."""
    assert champion.version is not None
    with champion.connection.using():
        models = Served(run.export), Served(export_of(champion.connection, champion.version))
    rows = min(COMPARED_ROWS, COMPARED_VALUES // math.prod(run.dataset.schema.shape))
    batch = run.dataset.head("validation", max(1, rows))
    has_same_units = champion.version.tags.get(UNITS_TAG) == run.result("ingest")["units"]
    what, measure = ("NLL", _nll) if has_same_units else ("imputation error", _imputation_error)
    try:
        if (own_takes := _takes(models[0])) != (theirs_takes := _takes(models[1])):
            raise InputError(f"it takes {theirs_takes}, and this run {own_takes}")
        own, theirs = (measure(model, batch) for model in models)
    except InputError as error:
        return Check(
            False,
            f"The champion cannot be judged on this run's data: {error}. "
            "For another kind of model, give another --name",
        )
    return Check(
        own <= theirs + tolerance * abs(theirs),
        f"The {what} on {len(batch):,} validation examples is {own:.6g}, and the champion's "
        f"(version {champion.version.version}) is {theirs:.6g}",
    )


def _takes(model: Served) -> str:
    """Callers of the alias must be able to go on sending what they send."""
    if names := sorted(model.manifest.signature_names):
        return f"the columns {cells.quoted(names, len(names))}"
    return f"{model.schema.type} of shape {model.schema.shape}"


def _nll(model: Served, batch: Batch) -> float:
    return -float(model.score(batch.examples, batch.labels)["log_likelihood"].mean())


def _imputation_error(model: Served, batch: Batch) -> float:
    """Hides the same values from any model, so it needs no common units of likelihood."""
    truth = batch.examples
    hidden = np.random.default_rng(0).random(truth.shape[:3]) < HIDDEN_SHARE
    if not isinstance(truth, pd.DataFrame):
        filled = model.impute(truth, batch.labels, mask=hidden)
        return float(np.abs(filled - truth / 255)[hidden].mean())
    inputs = model.inputs(truth.mask(hidden), batch.labels)
    guesses, errors = model.frame(model.call_on_gaps("impute", inputs)), []
    for (name, real), is_hidden in zip(truth.items(), hidden.T, strict=True):
        if real.dtype == float:
            typical = (real - real.median()).abs().mean()
            wrong = (guesses[name] - real).abs() / (typical or 1)
        else:
            wrong = (guesses[name] != real).astype(float).where(real != "")
        errors.append(wrong[is_hidden])
    return float(pd.concat(errors).mean())
