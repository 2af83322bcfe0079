"""Side-by-side measurements. `python -m benchmarks [NAME...]` prints the tables of the docs."""
