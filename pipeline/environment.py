"""The settings that libraries read at import, and the record of what a run ran on."""

import os
import platform
from importlib import metadata
from pathlib import Path

LIBRARY_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Otherwise MLflow's server starts ten processes and takes 1.5 GB.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # Otherwise a logged model carries the lock file of whatever project is in the working folder.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # Otherwise each request to a server that has gone away takes four minutes to fail.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
# oneDNN's matrix products and convolutions are about a fifth faster than the defaults.
# XLA keeps to vectors of 256 bits unless told that it may use wider ones where there are any.
X86_DEFAULTS = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "XLA_FLAGS": "--xla_cpu_use_onednn=true --xla_cpu_experimental_onednn_custom_call=true "
    "--xla_cpu_prefer_vector_width=512",
}
RECORDED_PACKAGES = ("vae-tf", "tensorflow", "keras", "tensorflow-probability", "mlflow", "numpy")


def set_library_defaults() -> None:
    is_linux_x86 = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    for name, value in (LIBRARY_DEFAULTS | (X86_DEFAULTS if is_linux_x86 else {})).items():
        os.environ.setdefault(name, value)


def import_tensorflow() -> None:
    """Without the notices that its C++ prints before it has read its own log level."""
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            import tensorflow  # noqa: F401
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def versions() -> dict[str, str]:
    packages = {package: metadata.version(package) for package in RECORDED_PACKAGES}
    return {"python": platform.python_version(), "platform": platform.platform(), **packages}
