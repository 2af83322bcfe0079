"""The workflow: ingest, train, evaluate and export, tracked in MLflow."""

from typing import TYPE_CHECKING, Any

from .environment import set_library_defaults

if TYPE_CHECKING:
    from .api import train

__all__ = ["train"]

set_library_defaults()


def __getattr__(name: str) -> Any:
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .api import train

    return train
