"""Image data sets of the TensorFlow Datasets catalogue."""

from importlib.metadata import version

from .base import Parts, Request


def digest(name: str) -> str:
    """A release of TFDS pins the content of each data set by checksum."""
    return f"{name} {version('tensorflow-datasets')}"


def open_catalogue(name: str, request: Request) -> Parts:
    raise NotImplementedError
