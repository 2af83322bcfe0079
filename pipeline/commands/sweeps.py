"""sweep."""

import argparse
from typing import TYPE_CHECKING, Any

from . import Outcome, add_command
from .options import add_training_options, config_from, on_chief

if TYPE_CHECKING:
    from ..sweep import Sweep


def register(commands: Any) -> None:
    parser = add_command(commands, "sweep", "train with many settings, and find the best", sweep)
    parser.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="KEY=VALUES",
        help="a list like model.latent_size=4,8,16, or a range like "
        "train.learning_rate=1e-4:1e-2:log",
    )
    parser.add_argument(
        "--trials", type=int, metavar="N", help="search with this many runs, not the whole grid"
    )
    add_training_options(parser)


@on_chief
def sweep(arguments: argparse.Namespace) -> Outcome:
    from ..sweep import start

    config = config_from(arguments)
    return finish_sweep(start(config, arguments.store, arguments.vary, arguments.trials))


def finish_sweep(sweep: "Sweep") -> Outcome:
    from ..ranking import CRITERION, as_text, listed, ranked
    from ..sweep import complete

    best = complete(sweep).best
    assert best is not None
    fields = {"sweep_id": sweep.id, "name": sweep.name, "chosen_by": CRITERION, "best": best}
    text = (
        f"\nSweep {sweep.name} ({sweep.id[:8]}) is done.\n\n{as_text(ranked(sweep.runs))}\n\n"
        f"The best is run {best['run_id'][:8]}, with {listed(best['settings'])}"
    )
    return Outcome(fields | {"trials": sweep.record["trials"]}, text)
