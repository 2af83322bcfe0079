"""The commands. Each module's `register` adds its own, and imports nothing heavy until one runs."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

RUN_HELP = "a run's id or a unique prefix of it, its name, or latest"
MODEL_HELP = f"{RUN_HELP}; an export's folder; or models:/NAME@ALIAS"


class Outcome(NamedTuple):
    """What a command prints: `fields` with `--json`, and otherwise `text`."""

    fields: dict[str, Any]
    text: str
    # Why the command did not do what was asked, where `fields` still has something to tell.
    failure: str | None = None
    # What goes on after printing, until the process is stopped.
    then: Callable[[], None] | None = None


def add_command(
    commands: Any, name: str, summary: str, command: Callable[[argparse.Namespace], Outcome]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(command=command)
    shared = parser.add_argument_group("for every command")
    shared.add_argument(
        "--store",
        type=Path,
        default=Path("mlruns"),
        metavar="DIR",
        help="where runs are kept (mlruns)",
    )
    shared.add_argument("--json", action="store_true", help="print one JSON object")
    return parser
