"""Runs and models in MLflow. Everything goes through a client, never through its global state."""

from .connection import Connection
from .tracker import Tracker, open_in_mlflow

__all__ = ["Connection", "Tracker", "open_in_mlflow"]
