"""train, ingest, evaluate, export and resume."""

import argparse
from typing import Any

from . import RUN_HELP, Outcome, add_command
from .options import add_data_options, add_training_options, config_from, on_chief
from .sweeps import finish_sweep

# The stages that can be repeated: what that does, the settings that may change, and an example.
REPEATABLE = {
    "evaluate": ("evaluate a run again", "evaluate", "samples=5000"),
    "export": ("export a run again, as its next version", "score", "false_alarm_rate=0.05"),
}


def register(commands: Any) -> None:
    add_training_options(
        add_command(commands, "train", "ingest, train, evaluate and export", train)
    )
    add_data_options(add_command(commands, "ingest", "show what is understood of the data", ingest))
    for stage, (summary, section, example) in REPEATABLE.items():
        parser = add_command(commands, stage, summary, again)
        parser.set_defaults(stage=stage)
        parser.add_argument("run", metavar="RUN", help=RUN_HELP)
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help=f"like {section}.{example}",
        )
    parser = add_command(commands, "resume", "finish a run or a sweep that was cut short", resume)
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


@on_chief
def train(arguments: argparse.Namespace) -> Outcome:
    from .. import runner

    return _finish(runner.start(config_from(arguments), arguments.store))


def ingest(arguments: argparse.Namespace) -> Outcome:
    config = config_from(arguments)
    from ..dataset import describe
    from ..ingest import ingest

    dataset = ingest(config.data, arguments.store / "data", config.seed)
    return Outcome({"fingerprint": dataset.fingerprint, **dataset.description}, describe(dataset))


def again(arguments: argparse.Namespace) -> Outcome:
    from ..config import check_section, parse_overrides
    from ..run import find_run

    run, overrides = find_run(arguments.store, arguments.run), parse_overrides(arguments.set)
    check_section(overrides, REPEATABLE[arguments.stage][1], arguments.stage)
    # Both raise what is wrong now, before TensorFlow loads.
    run.config.changed(overrides)
    run.result("train")
    return _finish(run, again=arguments.stage, overrides=overrides)


@on_chief
def resume(arguments: argparse.Namespace) -> Outcome:
    from ..sweep import Sweep, find_run_or_sweep

    work = find_run_or_sweep(arguments.store, arguments.run)
    return finish_sweep(work) if isinstance(work, Sweep) else _finish(work)


def _finish(run: Any, **options: Any) -> Outcome:
    from .. import runner

    runner.complete(run, **options)
    from .outcome import outcome_of

    return outcome_of(run)
