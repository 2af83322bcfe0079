"""This process's place among the hosts that `TF_CONFIG` lists."""

import json
import os
from pathlib import Path
from typing import Any

from vae_tf.errors import InputError

from .environment import import_tensorflow

EXAMPLE = (
    '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
)


def _place() -> tuple[int, int]:
    """This host's rank, which is 0 for the chief, and the number of hosts."""
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (jobs := settings.get("cluster")):
            return 0, 1
        tasks = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, ())))]
        return tasks.index((settings["task"]["type"], int(settings["task"]["index"]))), len(tasks)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"TF_CONFIG must name this process as one of its chief and workers, like {EXAMPLE}"
        ) from None


def has_workers() -> bool:
    return _place()[1] > 1


def is_worker() -> bool:
    """Whether this process only computes gradients for the chief."""
    return _place()[0] > 0


def join() -> None:
    """Waits for the other hosts, which TensorFlow allows only before its first operation."""
    if has_workers():
        import_tensorflow()
        from .training import replicas

        replicas.strategy()


def work(store: Path, data: Any = None) -> None:
    """Trains whatever the chief trains, until the chief ends."""
    join()
    from .training.worker import follow_chief

    follow_chief(store, data)
