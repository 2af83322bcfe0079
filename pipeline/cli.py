"""The `vae-tf` command. Heavy libraries are imported only by the commands that need them."""

import argparse
import gc
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress

from .commands import jobs, servers, stages, store, sweeps

COLLECT_AFTER = 100_000


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="vae-tf",
        description="Train, evaluate, track and serve variational autoencoders.",
    )
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (stages, jobs, sweeps, store, servers):
        module.register(commands)
    return root


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("VAE_TF_LAZY_IMPORT", "1")
    arguments = parser().parse_args(argv)
    from vae_tf.errors import InputError, RunError

    # Imports and tracing make millions of lasting objects, which the collector would keep scanning.
    gc.set_threshold(COLLECT_AFTER)
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Whatever a library prints must not spoil the JSON.
        with redirect_stdout(sys.stderr):
            outcome = arguments.command(arguments)
    except (InputError, RunError, OSError) as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1, arguments.json)
    except KeyboardInterrupt as error:
        return _fail(
            " ".join(["interrupted.", *getattr(error, "__notes__", [])]), 1, arguments.json
        )
    if outcome.failure:
        return _fail(outcome.failure, 1, arguments.json, **outcome.fields)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        print(json.dumps(outcome.fields, indent=2) if arguments.json else outcome.text, flush=True)
        if outcome.then:
            outcome.then()
    return 0


def _fail(message: str, status: int, as_json: bool, /, **fields: object) -> int:
    print(f"vae-tf: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message, **fields}))
    return status
