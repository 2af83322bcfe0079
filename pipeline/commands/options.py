"""What the commands that train have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import Outcome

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
    "init_from": "train.init_from",
    "seed": "seed",
    "name": "name",
}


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
    parser.add_argument(
        "--from", dest="init_from", metavar="RUN", help="start from this run's weights"
    )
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


def on_chief(
    command: Callable[[argparse.Namespace], Outcome],
) -> Callable[[argparse.Namespace], Outcome]:
    """Every host of a cluster is given the same command, and the workers follow the chief."""

    def chief_or_worker(arguments: argparse.Namespace) -> Outcome:
        from .. import cluster

        if not cluster.is_worker():
            return command(arguments)
        cluster.work(arguments.store)
        return Outcome({"role": "worker"}, "The chief has ended, and so does this worker.")

    return chief_or_worker
