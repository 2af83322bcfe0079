"""Image data sets of the TensorFlow Datasets catalogue."""

import difflib
import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib.metadata import version
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa

from vae_tf.errors import InputError
from vae_tf.parallel import in_parallel
from vae_tf.schema import Images, pixels

from ..dataset import factor_column
from ..environment import import_tensorflow
from .base import MAX_BLOCK_IMAGES, ImageSource, Parts, Request, Shape

CONNECT_SECONDS, SILENT_SECONDS = 4, 30
# Enough to choose a size for a data set whose images differ.
_SHAPES_LOOKED_AT = 500


def digest(name: str) -> str:
    """A release of TFDS pins the content of each data set by checksum."""
    return f"{name} {version('tensorflow-datasets')}"


def open_catalogue(name: str, request: Request) -> Parts:
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name)
    except (ValueError, AssertionError) as error:
        names = ["mnist-5k", *tfds.list_builders(with_community_datasets=False)]
        close = difflib.get_close_matches(name, names, 1)
        raise InputError(
            f"There is no file or folder {name!r}, and no such TensorFlow Datasets data set. "
            + (f"Did you mean {close[0]!r}?" if close else "Check the path.")
        ) from error
    features = builder.info.features
    features = dict(features.items()) if isinstance(features, tfds.features.FeaturesDict) else {}
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    classes = {
        key: feature.names
        for key, feature in features.items()
        if isinstance(feature, tfds.features.ClassLabel)
    }
    if not images:
        raise InputError(f"{name} is no image data set. Save it as a table, and give that file.")
    config = request.config
    image = _feature(config.variable, "image", images, name, request)
    label = _feature(config.label, "label", list(classes), name, request)
    factors = [key for key in features if config.factors and key.startswith(config.factors)]
    if config.factors and not factors and request.expected is None:
        raise InputError(f"No feature of {name} starts with {config.factors!r} (data.factors).")
    _prepare(builder, name)
    import_tensorflow()

    def part(split: str) -> ImageSource:
        def examples() -> Iterator[dict[str, Any]]:
            # Still encoded, so that the same rules decode them as decode a user's files.
            decoders = {image: tfds.decode.SkipDecoding()}
            return builder.as_dataset(split=split, decoders=decoders).as_numpy_iterator()

        def shapes() -> Counter[Shape]:
            some = itertools.islice(examples(), _SHAPES_LOOKED_AT)
            return Counter(pixels.native_shape(example[str(image)]) for example in some)

        def blocks(schema: Images) -> Iterator[tuple[np.ndarray, pa.Table]]:
            stream, start = examples(), 0
            while block := list(itertools.islice(stream, MAX_BLOCK_IMAGES)):
                facts: dict[str, Any] = {"id": np.arange(start, start := start + len(block))}
                if label:
                    # An unlabelled example has the class -1.
                    names = [*classes[label], ""]
                    facts["label"] = [names[example[label]] for example in block]
                if factors:
                    values = [np.hstack([example[key] for key in factors]) for example in block]
                    facts["factors"] = factor_column(np.array(values))
                files = (example[str(image)] for example in block)
                decoded = in_parallel(partial(pixels.decode, images=schema), files, ahead=8)
                yield np.stack(list(decoded)), pa.table(facts)

        return ImageSource(
            name, builder.info.splits[split].num_examples, shapes, blocks, label=label
        )

    splits = list(builder.info.splits)
    train = "train" if "train" in splits else splits[0]
    test = next(
        (split for split in ("test", "validation") if split in splits and split != train), None
    )
    if unused := sorted({*splits} - {train, test}):
        request.findings.note(f"These splits of {name} are unused: {', '.join(unused)}.")
    return part(train), part(test) if test else None


def _feature(
    wanted: str | None, usual: str, found: list[str], name: str, request: Request
) -> str | None:
    if wanted in found:
        return wanted
    if wanted is not None and request.expected is None:
        raise InputError(f"{name} has no {usual} feature {wanted!r}; it has {found}.")
    return usual if usual in found else next(iter(found), None)


def _prepare(builder: Any, name: str) -> None:
    import tensorflow_datasets as tfds

    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    try:
        # Standard output is kept for results.
        with _impatient_downloads(), redirect_stdout(sys.stderr):
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
    except (
        OSError,
        AssertionError,
        ImportError,
        tfds.download.DownloadError,
        tfds.core.download.download_manager.NonMatchingChecksumError,
    ) as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(
            f"TensorFlow Datasets could not download {name}: {cause}. Check the network and any "
            "proxy, or give a local file or folder; mnist-5k needs no download."
        ) from error


@contextmanager
def _impatient_downloads() -> Iterator[None]:
    """TFDS has no setting for this: it retries for minutes, and waits for an answer for ever."""
    from tensorflow_datasets.core.download import downloader

    started, submit = [], ThreadPoolExecutor.submit

    def recorded(pool: ThreadPoolExecutor, *arguments: Any, **options: Any) -> Future:
        started.append(future := submit(pool, *arguments, **options))
        return future

    timed = partial(downloader._open_with_requests, timeout=(CONNECT_SECONDS, SILENT_SECONDS))
    with (
        mock.patch.multiple(downloader, MAX_RETRIES=0, _open_with_requests=timed),
        mock.patch.object(ThreadPoolExecutor, "submit", recorded),
    ):
        try:
            yield
        except Exception:
            # TFDS raises at the first failure, and its other threads must not outlive the limits.
            wait(started)
            raise
