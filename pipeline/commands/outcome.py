"""The summary that ends a run."""

import os
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

from vae_tf.schema import Images

from ..run import Run
from . import Outcome

FIGURES = {
    "test_nll": (
        "test NLL",
        "{test_nll:.2f} nats per example, from {importance_samples} importance samples",
    ),
    "test_bits_per_dim": ("", "{test_bits_per_dim:.3f} bits per dimension"),
    "test_elbo": (
        "test ELBO",
        "{test_elbo:.2f} = reconstruction {test_reconstruction:.2f} - KL {test_kl:.2f}",
    ),
    "test_posterior_gap": ("posterior gap", "{test_posterior_gap:.2f} nats between NLL and -ELBO"),
    "active_units": ("active units", "{active_units} of {latent_size}"),
    "test_psnr": ("PSNR", "{test_psnr:.1f} dB; the mean image gives {mean_image_psnr:.1f}"),
    "probe_accuracy": ("linear probe", "{probe_accuracy:.1%} of labels right"),
    "mig": ("MIG", "{mig:.3f}"),
    "shape_error": (
        "synthetic rows",
        "shape error {shape_error:.1%}, trend error {trend_error:.1%}",
    ),
    "detector_auc": ("", "detector AUC {detector_auc:.2f} (0.5 is ideal)"),
    "synthetic_copies": (
        "",
        "{synthetic_copies:.1%} copy a training row, "
        "as {held_out_copies:.1%} of unseen real rows do",
    ),
    "false_alarm_rate": ("anomaly flag", "set for {false_alarm_rate:.2%} false alarms"),
}


def outcome_of(run: Run) -> Outcome:
    results = run.results
    fields: dict[str, Any] = {
        "run_id": run.id,
        "name": run.name,
        "export": str(run.export),
        "model": str(run.model_file),
        "pictures": str(run.stage_folder("evaluate")),
        "report": str(run.report),
        "metrics": run.metrics,
        "seconds": {stage: result["seconds"] for stage, result in results.items()},
        "verdict": [
            finding for result in results.values() for finding in result.get("verdict", [])
        ],
    }
    return Outcome(fields, _text(run, fields["seconds"], fields["verdict"]))


def _text(run: Run, seconds: dict[str, float], findings: list[str]) -> str:
    model, metrics = run.config.model, run.metrics
    values = metrics | {"latent_size": model.latent_size}
    rows = [
        ("data", _data(run)),
        (
            "model",
            f"{model.network}, {model.posterior} posterior, {model.prior} prior, "
            f"{model.likelihood} likelihood",
        ),
        (
            "training",
            f"{metrics['steps']:,} steps ({metrics['epochs']:.1f} epochs), "
            f"{metrics['parameters']:,} parameters",
        ),
        *(
            (label, line.format(**values))
            for key, (label, line) in FIGURES.items()
            if key in values
        ),
        ("seconds", ", ".join(f"{stage} {spent:.0f}" for stage, spent in seconds.items())),
        ("pictures", _short(run.stage_folder("evaluate"))),
        ("report", _short(run.report)),
        ("export", _short(run.export)),
    ]
    lines = [
        f"\nRun {run.name} ({run.id[:8]}) is done.\n",
        *(f"  {label:<16}{text}" for label, text in rows),
    ]
    lines += [f"\n{textwrap.fill(finding, 96)}" for finding in findings]
    return "\n".join([*lines, "\nNext:", *(f"  {command}" for command in _next_commands(run))])


def _data(run: Run) -> str:
    dataset = run.dataset
    schema, rows = dataset.schema, f"{run.config.data.source}, {dataset.size('train'):,} training"
    if isinstance(schema, Images):
        return f"{rows} images of {' x '.join(map(str, schema.shape))}"
    left_out = [
        f"{column.name} ({column.kind})" for column in schema.columns if not column.is_modelled
    ]
    return (
        f"{rows} rows of {len(schema.modelled)} columns"
        + f"; left out: {', '.join(left_out)}" * bool(left_out)
    )


def _next_commands(run: Run) -> list[str]:
    program = (
        "vae-tf" if shutil.which("vae-tf") else _short(Path(sys.executable).with_name("vae-tf"))
    )
    store = _short(run.store)
    option = "" if store == "mlruns" else f" --store {shlex.quote(store)}"
    samples = "samples" if isinstance(run.dataset.schema, Images) else "samples.csv"
    commands = [
        f"sample {run.id[:8]} -n 100 -o {samples}",
        f"score {run.id[:8]} {shlex.quote(run.config.data.source)} -o scores.csv",
        f"serve {run.id[:8]}",
        "ui",
    ]
    return [f"{program} {command}{option}" for command in commands]


def _short(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
