"""Runs the named benchmarks, like `throughput` or `papers:aevb`, or else the comparisons."""

import argparse
import importlib

from vae_tf_pipeline.environment import import_tensorflow

COMPARISONS = ("throughput", "anomalies", "imputation", "synthesis", "images")
OTHERS = ("quality", "parts", "papers", "photos", "scale", "interfaces", "ingest", "serving")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", default=COMPARISONS, help=", ".join(COMPARISONS + OTHERS))
for name in parser.parse_args().names:
    module, _, function = name.partition(":")
    if module not in COMPARISONS + OTHERS:
        parser.error(f"no benchmark {module!r}; there are {', '.join(COMPARISONS + OTHERS)}")
    if module != "ingest":  # whose processes inherit this one's memory
        import_tensorflow()
    print(f"\n## {name}\n", flush=True)
    getattr(importlib.import_module(f"benchmarks.{module}"), function or "main")()
