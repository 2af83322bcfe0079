"""The ingest stage: read a source once, split it, and keep the result under its fingerprint."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from vae_tf.schema import Images, Table

from .data_config import DataConfig
from .dataset import FORMAT_VERSION, MANIFEST, Dataset
from .folders import whole_folder
from .ingest_images import ingest_images, ingest_test_images
from .ingest_table import ingest_table, ingest_test_table
from .shards import ShardWriter
from .sources.base import Findings, ImageSource, Request, Source, TableSource
from .sources.locate import Located, in_memory, locate
from .sources.reading import check_kind


def ingest(
    config: DataConfig, cache: Path, seed: int, data: np.ndarray | pd.DataFrame | None = None
) -> Dataset:
    """The data set for `config.source`, or for `data` if given, from `cache` if it is there."""
    source = locate(config.source) if data is None else in_memory(data)
    test = None if config.test is None else locate(config.test)
    digest = source.digest()
    fingerprint = _fingerprint(digest, test, config, seed)
    folder = cache / fingerprint
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        lock = cache / f".{fingerprint}.lock"
        try:
            with FileLock(lock):
                if not folder.is_dir():
                    # Under the lock, these can only be left from a run that was killed.
                    for stale in cache.glob(f".{fingerprint}.*.partial"):
                        shutil.rmtree(stale, ignore_errors=True)
                    with whole_folder(folder) as partial:
                        stored = _write(source, test, config, seed, partial)
                        stored |= {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
                        stored["description"]["source_digest"] = digest
                        (partial / MANIFEST).write_text(json.dumps(stored), encoding="utf-8")
        finally:
            lock.unlink(missing_ok=True)
    dataset = Dataset(folder)
    # The same content may have been ingested under another name.
    dataset.description["source"] = source.name
    dataset.description["notes"] += source.notes
    return dataset


def _fingerprint(digest: str, test: Located | None, config: DataConfig, seed: int) -> str:
    options = config.model_dump(exclude={"source", "test"}, exclude_defaults=True)
    facts = [FORMAT_VERSION, digest, test and test.digest(), options, seed]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def _write(
    located: Located, located_test: Located | None, config: DataConfig, seed: int, folder: Path
) -> dict[str, Any]:
    """Write the shards, and return the rest of what the folder stores."""
    findings, writer = Findings(), ShardWriter(folder)
    request = Request(config, findings)
    source, own_test = located.open(request)
    test_given = own_test is not None or located_test is not None
    if isinstance(source, ImageSource):
        written = ingest_images(source, request, seed, writer, test_given)
    else:
        written = ingest_table(source, request, seed, writer, test_given)
    if test_given:
        request = replace(request, expected=written.schema)
        if own_test is not None and located_test is not None:
            findings.note(f"The test split of {located.name} is unused; data.test replaces it.")
        whole, test = (located_test or located).open(request)
        _write_test(test or whole, written.schema, request, writer)
    split_by = config.split_by_time or config.split_by_group
    label = {"name": written.label_name, "classes": len(writer.label_values)}
    return {
        "schema": written.schema.model_dump(mode="json"),
        "id_name": written.id_name,
        "label_name": written.label_name,
        "label_values": writer.label_values,
        "shard_sizes": writer.sizes,
        "description": {
            "source": located.name,
            "type": written.schema.type,
            "rows": {split: sum(sizes) for split, sizes in writer.sizes.items()},
            "split_by": f"by {split_by}" if split_by else "at random",
            "test_given": test_given,
            "label": label if written.label_name else None,
            **written.details,
            "skipped": sorted(findings.skipped),
            "guessed": list(findings.guessed),
            "notes": sorted(findings.notes),
        },
    }


def _write_test(
    test: Source, schema: Images | Table, request: Request, writer: ShardWriter
) -> None:
    check_kind(test, schema)
    if isinstance(test, ImageSource) and isinstance(schema, Images):
        ingest_test_images(test, schema, writer)
    elif isinstance(test, TableSource) and isinstance(schema, Table):
        ingest_test_table(test, schema, request, writer)
