"""MLflow's scoring server and its UI, both on loopback."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vae_tf.errors import InputError

from .environment import import_tensorflow

HOST = "127.0.0.1"
MAX_BODY_BYTES = 32 * 2**20
# The UI's pages probe for features that a local store lacks, and MLflow logs each as an error.
UI_SETTINGS = {
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "PYTHONWARNINGS": "ignore",
}

# Serves until the process is told to stop.
Serve = Callable[[], None]


def scoring_server(export: Path, port: int) -> tuple[str, Serve]:
    """The address, where requests already queue, and the function that answers them."""
    listener = _bound(port)
    import_tensorflow()
    import uvicorn
    from mlflow.pyfunc import scoring_server
    from starlette.middleware.body_limit import RequestBodyLimitMiddleware

    from .pyfunc import Predictor

    predictor = Predictor(export, limit_rows=True)
    predictor.responder.warm_up()
    app = RequestBodyLimitMiddleware(_typed(scoring_server.init(predictor)), MAX_BODY_BYTES)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    listener.listen(server.config.backlog)
    return f"http://{HOST}:{listener.getsockname()[1]}", lambda: server.run([listener])


def ui_server(store: Path, port: int) -> tuple[str, Serve | None]:
    """A tracking server has a UI of its own, so for one there is only its address."""
    from .tracking import Connection, database
    from .tracking.upkeep import close_dead_runs

    connection = Connection.configured(store)
    if connection.uri.startswith(("http:", "https:")):
        return connection.address, None
    with _bound(port) as probe:
        port = probe.getsockname()[1]
    close_dead_runs(connection)
    with connection.using():
        experiment = connection.experiment_id()
    command = [sys.executable, "-m", "mlflow", "ui", "--host", HOST, "--port", str(port)]
    command += ["--default-artifact-root", database.artifact_root(store), "--no-serve-artifacts"]
    command += ["--workers", "1", "--uvicorn-opts", "--log-level critical"]
    # Not among the arguments, where other users could read a password.
    environment = os.environ | UI_SETTINGS | {"MLFLOW_BACKEND_STORE_URI": connection.uri}

    def serve() -> None:
        os.dup2(2, 1)  # Standard output has had its one answer.
        os.execve(sys.executable, command, environment)

    return (
        f"http://{HOST}:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning",
        serve,
    )


def _bound(port: int) -> socket.socket:
    # asyncio turns off Nagle's algorithm, worth 40 ms a request, only if TCP is named.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((HOST, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise InputError(f"cannot listen on port {port} ({error}); give another --port") from None
    return listener


def _typed(app: Any) -> Any:
    """MLflow answers 415 to a wrong Content-Type, but fails on a request that has none."""

    async def with_content_type(scope: dict, receive: Any, send: Any) -> None:
        if scope["type"] == "http" and b"content-type" not in dict(scope["headers"]):
            scope["headers"].append((b"content-type", b"no Content-Type header"))
        await app(scope, receive, send)

    return with_content_type
