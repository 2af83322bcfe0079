"""train, ingest, evaluate, export and resume."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import RUN_HELP, Outcome, add_command

if TYPE_CHECKING:
    from ..config import Config

# The options that are short for a setting.
SETTING_OF = {
    "data": "data.source",
    "test": "data.test",
    "label": "data.label",
    "id": "data.id",
    "ignore": "data.ignore",
    "time": "train.time",
    "epochs": "train.epochs",
    "steps": "train.steps",
    "seed": "seed",
    "name": "name",
}


def register(commands: Any) -> None:
    add_training_options(
        add_command(commands, "train", "ingest, train, evaluate and export", train)
    )
    add_data_options(add_command(commands, "ingest", "show what is understood of the data", ingest))
    for name, summary in (
        ("evaluate", "evaluate a run again"),
        ("export", "export a run again, as its next version"),
        ("resume", "finish a run that was interrupted"),
    ):
        parser = add_command(commands, name, summary, again)
        parser.add_argument("run", metavar="RUN", help=RUN_HELP)
        parser.set_defaults(stage=name, set=[])
        if name != "resume":
            example = {"evaluate": "evaluate.samples=5000", "export": "score.false_alarm_rate=0.05"}
            parser.add_argument(
                "--set", action="append", metavar="KEY=VALUE", help=f"like {example[name]}"
            )


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        nargs="?",
        metavar="DATA",
        help="a table, an array file, a folder of images or of IDX files, "
        "a TFDS name, or mnist-5k (the default)",
    )
    add("--test", metavar="DATA", help="test data, in place of a split of DATA")
    add("--label", metavar="COL", help="a column that colours pictures and is not modelled")
    add("--id", metavar="COL", help="the column that names each row")
    add("--ignore", action="append", metavar="COL", help="a column to leave out")
    add("--preset", metavar="NAME", help="a named group of settings, like aevb")
    add("--config", type=Path, metavar="FILE.toml", help="settings from a file")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="like model.latent_size=8")
    add("--seed", type=int, metavar="N")


def add_training_options(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)
    parser.add_argument("--name", help="the run's name")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--time", type=float, metavar="SECONDS", help="train for at most this long")
    length.add_argument("--epochs", type=int, metavar="N", help="train for this many passes")
    length.add_argument("--steps", type=int, metavar="N", help="train for this many batches")


def config_from(arguments: argparse.Namespace, **more: Any) -> "Config":
    from .. import config

    options = {key: vars(arguments).get(option) for option, key in SETTING_OF.items()}
    given = {key: value for key, value in options.items() if value is not None}
    return config.load(
        arguments.preset, arguments.config, config.parse_overrides(arguments.set) | given | more
    )


def train(arguments: argparse.Namespace) -> Outcome:
    config = config_from(arguments)
    from .. import runner
    from .outcome import outcome_of

    return outcome_of(runner.complete(runner.start(config, arguments.store)))


def ingest(arguments: argparse.Namespace) -> Outcome:
    config = config_from(arguments)
    from ..dataset import describe
    from ..ingest import ingest

    dataset = ingest(config.data, arguments.store / "data", config.seed)
    return Outcome({"fingerprint": dataset.fingerprint, **dataset.description}, describe(dataset))


def again(arguments: argparse.Namespace) -> Outcome:
    from vae_tf.errors import InputError

    from ..config import parse_overrides
    from ..run import find_run

    run, overrides = find_run(arguments.store, arguments.run), parse_overrides(arguments.set)
    section = {"evaluate": "evaluate.", "export": "score."}.get(arguments.stage, "")
    if others := [key for key in overrides if not key.startswith(section)]:
        raise InputError(f"{arguments.stage} can change only {section}* settings, not {others[0]}")
    run.amend_config(overrides)
    from .. import runner
    from .outcome import outcome_of

    return outcome_of(runner.complete(run, again=[arguments.stage]))
