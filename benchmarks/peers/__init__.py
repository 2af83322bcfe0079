"""Other tools, run in `.venv-peers` through `harness.peer`. Results must be JSON."""
