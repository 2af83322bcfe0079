"""embed, score, impute, reconstruct and sample."""

from typing import Any


def register(commands: Any) -> None: ...
