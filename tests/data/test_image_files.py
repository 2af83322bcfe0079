import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

from vae_tf.schema import Images, pixels
from vae_tf_pipeline.data_config import DataConfig
from vae_tf_pipeline.dataset import SPLITS, describe
from vae_tf_pipeline.sources import read

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (12, 16), np.uint8)
COLOUR = RANDOM.integers(0, 256, (12, 16, 3), np.uint8)


def encoded(image, form="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(stream := io.BytesIO(), form, **options)
    return stream.getvalue()


@pytest.fixture
def folder(saved, tmp_path):
    for number in range(10):
        saved(encoded(COLOUR + np.uint8(number)), f"photos/{'ab'[number % 2]}/{number}.png")
    return tmp_path / "photos"


def test_a_folder_as_people_keep_one(folder, saved, ingested):
    saved(encoded(GREY, "JPEG"), "photos/b/nested/x.JPG")
    saved(encoded(COLOUR[:5, :9], "BMP"), "photos/猫/x.Bmp")
    saved(encoded(COLOUR, "TIFF"), "photos/猫/x.tif")
    saved(encoded(COLOUR, "WEBP"), "photos/猫/x.webp")
    for other in (".DS_Store", "a/._0.png", ".thumbnails/0.png", "a/notes.txt", "b/1.heic"):
        saved(b"no image", f"photos/{other}")
    dataset = ingested(folder)
    assert sum(map(dataset.size, SPLITS)) == 14
    assert dataset.schema.shape == (12, 16, 3)
    assert dataset.label_values == ("a", "b", "b/nested", "猫")
    assert "passed over: 1 .txt, 1 .heic" in describe(dataset)
    for batch in dataset.batches("train", 4):
        assert [name.rpartition("/")[0] for name in batch.ids] == batch.labels.tolist()


def test_a_flat_folder_has_no_labels(folder, ingested):
    assert ingested(folder / "a").label_name is None


def test_size_and_channels_can_be_set(folder, ingested):
    assert ingested(folder, image_size=8, channels=1).schema.shape == (8, 8, 1)
    assert ingested(folder, image_size=(29, 31)).pixels("train").shape == (7, 29, 31, 3)


def test_train_and_test_folders_are_splits_and_no_labels(saved, ingested, tmp_path):
    for number in range(12):
        split = "train" if number < 9 else "test"
        saved(encoded(GREY), f"sets/{split}/{'ab'[number % 2]}/{number}.png")
    dataset = ingested(tmp_path / "sets")
    assert (dataset.label_values, dataset.size("test")) == (("a", "b"), 3)


def test_folders_can_be_groups(saved, ingested, tmp_path):
    for number in range(18):
        saved(encoded(GREY), f"people/{number % 6}/{number}.png")
    dataset = ingested(tmp_path / "people", split_by_group="label")
    assert sum(len(set(dataset.head(split, 99).labels)) for split in SPLITS) == 6


@pytest.mark.parametrize("kept", [0, 10, 300])
def test_a_damaged_image_is_named_or_skipped(kept, folder, saved, ingested, refusal):
    saved(encoded(COLOUR)[:kept], "photos/a/broken.png")
    message = refusal(folder)
    assert "broken.png" in message
    assert "data.skip_damaged" in message
    dataset = ingested(folder, skip_damaged=True)
    assert dataset.description["skipped"] == ["a/broken.png"]
    assert sum(map(dataset.size, SPLITS)) == 10


def test_a_later_folder_is_read_as_the_training_one(folder, ingested, contents):
    dataset = ingested(folder, image_size=8)
    batches = list(read(str(folder), dataset.schema, DataConfig(), rows=3))
    assert_array_equal(np.concatenate([batch.examples for batch in batches]), contents(dataset))


@pytest.mark.parametrize(
    "file",
    [
        encoded(GREY * np.uint16(257)),
        encoded(GREY * np.uint16(257), "TIFF"),
        encoded((GREY / 255).astype(np.float32), "TIFF"),
        encoded(Image.fromarray(GREY).convert("P")),
        encoded(Image.fromarray(GREY).convert("RGBA")),
    ],
    ids=["16-bit PNG", "16-bit TIFF", "float TIFF", "palette", "opaque alpha"],
)
def test_every_mode_gives_the_same_pixels(file):
    assert_array_equal(pixels.decode(file, Images(shape=(12, 16, 1)))[..., 0], GREY)


def test_transparency_is_white():
    file = encoded(np.dstack([COLOUR, np.zeros_like(GREY)]))
    assert (pixels.decode(file, Images(shape=(12, 16, 3))) == 255).all()


def test_exif_rotation_is_undone():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = encoded(np.rot90(COLOUR), exif=exif)
    assert pixels.native_shape(file) == COLOUR.shape
    assert_array_equal(pixels.decode(file, Images(shape=COLOUR.shape)), COLOUR)


def test_public_photo_is_upright_in_all_eight_orientations(shared_data, ingested, contents):
    photos = contents(ingested(shared_data / "images" / "exif")).astype(float)
    assert photos.shape == (8, 43, 64, 3)
    assert np.abs(photos - photos[0]).mean(axis=(1, 2, 3)).max() < 2


def differences(files, images):
    """Between what an export's `*_bytes` signatures and ingest make of each file."""
    from vae_tf.schema.graph_pixels import decode_in_graph

    in_graph = decode_in_graph(np.array(files, object), images).numpy().astype(int)
    return np.abs(in_graph - [pixels.decode(file, images) for file in files])


@pytest.mark.parametrize("shape", [(12, 16, 3), (5, 7, 1), (29, 31, 3)])
def test_the_graph_decodes_as_ingest_does(shape):
    colour = Image.fromarray(COLOUR)
    files = [
        *(encoded(colour.convert(mode)) for mode in ("1", "L", "P", "RGB")),
        *(encoded(colour.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")),
        encoded(colour, "JPEG", progressive=True),
        encoded(np.dstack([COLOUR, GREY])),
        encoded(GREY * np.uint16(257)),
    ]
    assert differences(files, Images(shape=shape)).max(axis=(1, 2, 3)).max() <= 2


@pytest.mark.parametrize("shape", [(32, 32, 3), (20, 20, 1)])
def test_the_graph_agrees_on_every_kind_of_png(shape, shared_data):
    files = sorted((shared_data / "images" / "pngsuite").glob("*.png"))
    worst = differences([file.read_bytes() for file in files], Images(shape=shape)).max((1, 2, 3))
    assert len(files) == 161
    assert {file.name: off for file, off in zip(files, worst, strict=True) if off > 2} == {}


def test_the_graph_agrees_on_photos(shared_data):
    folder = shared_data / "images"
    files = [*sorted(folder.glob("fruit/**/*.jpg"))[::100], folder / "exif" / "Landscape_1.jpg"]
    found = differences([file.read_bytes() for file in files], Images(shape=(64, 64, 3)))
    assert found.max() <= 2
