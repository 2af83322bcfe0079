"""embed, score, impute, reconstruct and sample."""

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import MODEL_HELP, Outcome, add_command

if TYPE_CHECKING:
    from ..jobs.job import Job
    from ..run import Run

TABLE_OUTPUT = "a .csv, .tsv, .parquet, .jsonl or .npy file"
ANY_OUTPUT = f"{TABLE_OUTPUT}; for images, a folder or a .npy file"
# Where a run held out less than this share of the rows, refitting would change nothing.
REFIT_SHARE = 0.05


def register(commands: Any) -> None:
    def job(name: str, summary: str, command: Any, output: str) -> Any:
        add = add_command(commands, name, summary, command).add_argument
        add("model", metavar="MODEL", help=MODEL_HELP)
        if name != "sample":
            add("input", metavar="INPUT", help="data of the kind that the model was trained on")
            add("--set", action="append", metavar="KEY=VALUE", help="like data.separator=';'")
        add("-o", "--output", type=Path, required=True, help=output)
        return add

    job("embed", "write each example's latent vector", embed, TABLE_OUTPUT)
    job("reconstruct", "write each example as the model rebuilds it", reconstruct, ANY_OUTPUT)

    add = job("score", "find anomalies", score, TABLE_OUTPUT)
    add("--false-alarm-rate", type=float, metavar="RATE", help="the share of normal rows to flag")
    add("--reasons", type=int, default=3, metavar="N", help="columns to name for a flagged row (3)")
    add("--heat-maps", type=Path, metavar="DIR", help="show where flagged images are strange")
    add("--explain-all", action="store_true", help="give reasons or heat maps for every row")
    add("--label", metavar="COL", help="known anomalies, for ROC-AUC and average precision")
    add("--anomalous", metavar="VALUE", help="the label that marks an anomaly")

    add = job("impute", "fill missing cells or masked pixels", impute, ANY_OUTPUT)
    add("--interval", type=float, metavar="LEVEL", help="add each number's bounds, like 0.9")
    add("--draws", type=int, default=0, metavar="N", help="multiple imputation: N random fillings")
    add("--seed", type=int, default=0, metavar="N")
    add("--no-refit", action="store_true", help="use the model as it is on its own training table")
    add("--mask", type=Path, metavar="FILE", help="an image that is white at the pixels to fill")

    add = job("sample", "make synthetic data", sample, ANY_OUTPUT)
    add("-n", type=int, required=True, help="how many")
    add("--given", action="append", default=[], metavar="COL=VALUE", help="a category for all rows")
    add("--seed", type=int, default=0, metavar="N")
    add("--no-gaps", action="store_true", help="leave no cell missing")


def embed(arguments: argparse.Namespace) -> Outcome:
    from ..jobs import encoding

    job, _ = _open(arguments)
    return _wrote(job, {"rows": encoding.embed(job, arguments.input)})


def reconstruct(arguments: argparse.Namespace) -> Outcome:
    from ..jobs import encoding

    job, _ = _open(arguments)
    return _wrote(job, {"rows": encoding.reconstruct(job, arguments.input)})


def score(arguments: argparse.Namespace) -> Outcome:
    from vae_tf.errors import InputError

    from ..jobs import scoring

    job, _ = _open(arguments)
    options = ("false_alarm_rate", "reasons", "explain_all", "heat_maps", "anomalous")
    found = scoring.score(job, arguments.input, **{key: vars(arguments)[key] for key in options})
    lines = [
        f"Flagged {found['flagged']:,} ({found['flagged'] / found['rows']:.1%}), at a threshold "
        f"that flags {found['false_alarm_rate']:.2%} of normal rows."
    ]
    if "roc_auc" in found:
        lines.append(
            f"With {', '.join(found['anomalous'])} as the anomalies: ROC-AUC "
            f"{found['roc_auc']:.4f}, average precision {found['average_precision']:.4f}."
        )
    elif arguments.label:
        raise InputError(
            f"wrote {job.output}, but no ROC-AUC: the input needs a column {arguments.label!r} "
            "with normal and anomalous rows, and --anomalous VALUE if it has over two values"
        )
    return _wrote(job, found, *lines)


def impute(arguments: argparse.Namespace) -> Outcome:
    from vae_tf.errors import InputError

    from ..jobs import imputing, table_files

    job, run = _open(arguments)
    if arguments.draws < 0 or arguments.seed < 0:
        raise InputError("--draws and --seed must not be negative")
    if arguments.interval is not None and not 0 < arguments.interval < 1:
        raise InputError(f"--interval lies between 0 and 1, like 0.9; not {arguments.interval}")
    if job.schema.type == "images":
        if arguments.interval or arguments.draws:
            raise InputError("--interval and --draws need a model of a table")
        return _wrote(job, {"rows": imputing.impute_images(job, arguments.input, arguments.mask)})
    if arguments.mask:
        raise InputError("--mask is for images; in a table, the empty cells are filled")
    table_files.format_of(job.output)
    with tempfile.TemporaryDirectory() as folder:
        if refits := bool(run and not arguments.no_refit and _gains_by_refit(run, arguments.input)):
            from ..environment import import_tensorflow

            import_tensorflow()
            from ..jobs.refit import refit

            assert run
            refit(run, Path(folder))
            job.export = Path(folder)
        options = arguments.interval, arguments.draws, arguments.seed
        found = imputing.impute_table(job, arguments.input, *options) | {"refitted": refits}
    how = ", after refitting on all rows of the training table" if refits else ""
    return _wrote(job, found, f"Filled {found['filled']:,} cells{how}.")


def sample(arguments: argparse.Namespace) -> Outcome:
    from vae_tf.errors import InputError

    from ..jobs import sampling

    job, _ = _open(arguments)
    if wrong := [pair for pair in arguments.given if "=" not in pair]:
        raise InputError(f"--given {wrong[0]}: write COL=VALUE")
    given = dict(pair.split("=", 1) for pair in arguments.given)
    rows = sampling.sample(job, arguments.n, arguments.seed, given, not arguments.no_gaps)
    return _wrote(job, {"rows": rows})


def _open(arguments: argparse.Namespace) -> tuple["Job", "Run | None"]:
    """The job, and the run that made the model if the export lies in one."""
    from vae_tf.errors import InputError

    from ..config import Config, parse_overrides
    from ..jobs.job import Job
    from ..models import find_export
    from ..run import Run

    export = find_export(arguments.store, arguments.model)
    home = export.resolve().parent.parent
    run = Run(home) if (home / "run.json").is_file() else None
    overrides = parse_overrides(vars(arguments).get("set") or [])
    if others := [key for key in overrides if not key.startswith("data.")]:
        raise InputError(f"only data.* settings apply to an input, not {others[0]}")
    if label := vars(arguments).get("label"):
        overrides["data.label"] = label
    config = (run.config if run else Config()).changed(overrides)
    return Job(export, config.data, arguments.output.expanduser()), run


def _gains_by_refit(run: "Run", source: str) -> bool:
    from ..sources.locate import locate

    description = run.dataset.description
    held_out = 1 - description["rows"]["train"] / sum(description["rows"].values())
    return held_out >= REFIT_SHARE and locate(source).digest() == description["source_digest"]


def _wrote(job: "Job", fields: dict[str, Any], *lines: str) -> Outcome:
    text = "\n".join([f"Wrote {fields['rows']:,} rows to {job.output}.", *lines])
    return Outcome({"output": str(job.output.resolve()), **fields}, text)
