"""One HTML page for each run, which needs no other file and no network."""

from .page import write_report

__all__ = ["write_report"]
