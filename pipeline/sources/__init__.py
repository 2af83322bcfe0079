"""One reader for each kind of data. The same readers serve training and later inputs."""

from .reading import Reading, read

__all__ = ["Reading", "read"]
