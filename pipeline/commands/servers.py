"""serve and ui."""

import argparse
from typing import Any

from . import MODEL_HELP, Outcome, add_command


def register(commands: Any) -> None:
    serving = add_command(commands, "serve", "answer HTTP requests with a model", serve)
    serving.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    viewing = add_command(commands, "ui", "open the MLflow UI on the store", ui)
    for parser, port in ((serving, 5001), (viewing, 5000)):
        parser.add_argument(
            "--port", type=int, default=port, metavar="N", help=f"{port}; 0 takes any free one"
        )


def serve(arguments: argparse.Namespace) -> Outcome:
    from ..models import find_export
    from ..servers import scoring_server

    export = find_export(arguments.store, arguments.model)
    url, serve = scoring_server(export, arguments.port)
    text = (
        f"Serving {export} at {url}; Ctrl-C stops it. Try:\n"
        f"  curl {url}/invocations -H 'Content-Type: application/json' \\\n"
        """    -d '{"dataframe_records": [], "params": {"endpoint": "sample", "n": 1}}'"""
    )
    return Outcome({"url": url, "export": str(export)}, text, then=serve)


def ui(arguments: argparse.Namespace) -> Outcome:
    from ..servers import ui_server

    url, serve = ui_server(arguments.store, arguments.port)
    starting = f"The MLflow UI will be at {url} in a few seconds; Ctrl-C stops it."
    text = starting if serve else f"MLFLOW_TRACKING_URI names a server, whose UI is at {url}"
    return Outcome({"url": url}, text, then=serve)
