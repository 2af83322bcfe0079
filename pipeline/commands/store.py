"""runs, clean and promote."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import RUN_HELP, Outcome, add_command

if TYPE_CHECKING:
    from ..config import PromoteConfig


def register(commands: Any) -> None:
    add_command(commands, "runs", "rank the runs by validation NLL", runs)

    add = add_command(
        commands, "clean", "remove runs, and data that no run uses", clean
    ).add_argument
    add("runs", nargs="*", metavar="RUN", help=f"{RUN_HELP}; or a sweep, with its trials")
    add("--unfinished", action="store_true", help="also every run that failed or was interrupted")
    add("--dry-run", action="store_true", help="only say what would be removed")

    parser = add_command(commands, "promote", "make a run the champion, if it passes", promote)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("run", nargs="?", metavar="RUN", help=RUN_HELP)
    what.add_argument("--rollback", action="store_true", help="go back to the former champion")
    add = parser.add_argument
    add("--name", help="the registered model's name (vae-tf)")
    add("--config", type=Path, metavar="FILE.toml", help="a file with a [promote] section")
    example = "like promote.at_most.test_nll=90"
    add("--set", action="append", default=[], metavar="KEY=VALUE", help=example)


def runs(arguments: argparse.Namespace) -> Outcome:
    from ..ranking import as_text, ranked
    from ..run import Run

    ranking = ranked(Run.all(arguments.store))
    return Outcome(ranking, as_text(ranking))


def clean(arguments: argparse.Namespace) -> Outcome:
    from .. import cleaning
    from ..run import find_run
    from ..sweep import find_run_or_sweep

    store = arguments.store
    # Here `latest` is one run, never the whole of a sweep.
    named = [(find_run if r == "latest" else find_run_or_sweep)(store, r) for r in arguments.runs]
    gone = cleaning.clean(store, named, arguments.unfinished, arguments.dry_run)
    lines = [f"  run {run['run_id'][:8]} ({run['name']})" for run in gone["runs"]]
    lines += [f"  {folder}" for folder in gone["cached"]]
    heading = f"{'Would remove' if arguments.dry_run else 'Removed'} {gone['bytes'] / 1e6:.1f} MB:"
    return Outcome(gone, "\n".join([heading, *lines]) if lines else "There is nothing to remove.")


def promote(arguments: argparse.Namespace) -> Outcome:
    if arguments.rollback:
        return _roll_back(arguments)
    from ..environment import import_tensorflow
    from ..run import find_run

    run = find_run(arguments.store, arguments.run)
    run.result("export")
    config = _promote_config(arguments, run.config.promote.model_dump())
    import_tensorflow()
    from .. import promotion

    result = promotion.promote(run, config)
    lines = [f"  {'passed' if c['passed'] else 'FAILED'}  {c['text']}." for c in result["checks"]]
    if not result["promoted"]:
        failure = "\n".join([f"run {run.name} was not promoted:", *lines])
        return Outcome(result, "", failure=failure)
    lines.append(f"Run {run.name} is now {result['model']} (version {result['version']}).")
    return Outcome(result, "\n".join(lines))


def _roll_back(arguments: argparse.Namespace) -> Outcome:
    name = _promote_config(arguments, {}).name
    from ..tracking import Connection
    from ..tracking.champion import Champion

    champion = Champion(Connection.configured(arguments.store), name)
    former = champion.roll_back()
    fields = {"name": name, "model": champion.reference, "run_id": former.run_id}
    text = f"{champion.reference} is version {former.version} again."
    return Outcome(fields | {"version": int(former.version)}, text)


def _promote_config(arguments: argparse.Namespace, recorded: dict[str, Any]) -> "PromoteConfig":
    from .. import config

    overrides = config.parse_overrides(arguments.set)
    config.check_section(overrides, "promote", "promote")
    if arguments.name is not None:
        overrides["promote.name"] = arguments.name
    given = config.load(None, arguments.config, overrides).given().get("promote", {})
    return config.validate({"promote": config.merge(recorded, given)}).promote
