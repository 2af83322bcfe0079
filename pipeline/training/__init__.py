"""The train stage."""

from .stage import TrainingDiverged, train

__all__ = ["TrainingDiverged", "train"]
