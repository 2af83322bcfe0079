import gzip
import pickle

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from vae_tf_pipeline.dataset import describe

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (30, 5, 7), np.uint8)
NUMBERS = RANDOM.normal(size=(40, 3))


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", np.save),
        ("fortran.npy", lambda file, array: np.save(file, np.asfortranarray(array))),
        ("big-endian.npy", lambda file, array: np.save(file, array.astype(">f8"))),
        ("x.npz", np.savez_compressed),
        ("x.mat", lambda file, array: scipy.io.savemat(file, {"readings": array})),
    ],
)
def test_a_matrix_is_a_table(name, save, tmp_path, ingested, contents):
    save(tmp_path / name, NUMBERS)
    assert_array_equal(contents(ingested(tmp_path / name)), NUMBERS)


@pytest.mark.parametrize(
    "array",
    [PIXELS, PIXELS / 255, PIXELS.astype(np.float32), PIXELS * np.uint16(257), PIXELS[:, None]],
    ids=["bytes", "0 to 1", "floats to 255", "16 bits", "channels first"],
)
def test_every_pixel_range_gives_the_same_images(array, ingested, contents):
    assert_array_equal(contents(ingested(array)), PIXELS[..., None])


def test_values_that_are_no_pixels_make_a_table(ingested, refusal):
    assert ingested(PIXELS - 100.0).schema.array_shape == (5, 7)
    assert "pixels must be finite" in refusal(PIXELS - 100.0, array_as="images")


def test_twelve_bits_need_their_white(ingested, contents):
    twelve = np.rint(PIXELS / 255 * 4095).astype(np.uint16)
    assert "data.white" in describe(ingested(twelve))
    assert_array_equal(contents(ingested(twelve, white=4095)), PIXELS[..., None])


@pytest.mark.parametrize("shape", [(29, 31, 1), (5, 7, 3), (224, 224, 3)])
def test_images_keep_their_shape(shape, ingested):
    assert ingested(RANDOM.integers(0, 256, (6, *shape), np.uint8)).schema.shape == shape


def test_an_archive_with_labels_and_a_test_split(tmp_path, ingested, refusal):
    file, labels = tmp_path / "digits.npz", np.arange(30) % 3
    np.savez(file, x_train=PIXELS, y_train=labels, x_test=PIXELS[:8], y_test=labels[:8])
    dataset = ingested(file)
    [test] = dataset.batches("test", 100)
    assert_array_equal(test.examples[..., 0], PIXELS[:8])
    assert test.labels.tolist() == list("01201201")
    [train] = dataset.batches("train", 100)
    assert_array_equal(train.labels.astype(int), labels[train.ids])
    assert "no labels called 'z'" in refusal(file, label="z")


def test_an_archive_of_several_matrices_needs_a_name(tmp_path, ingested, refusal):
    np.savez(file := tmp_path / "two.npz", left=NUMBERS, right=NUMBERS[:, :2])
    assert "data.variable" in refusal(file)
    assert ingested(file, variable="right").schema.shape == (2,)


def test_a_folder_of_idx_files(saved, ingested):
    labels = np.arange(30, dtype=np.uint8) % 2
    saved(gzip.compress(idx(PIXELS)), "idx/train-images-idx3-ubyte.gz")
    saved(gzip.compress(idx(labels)), "idx/train-labels-idx1-ubyte.gz")
    saved(idx(labels[:4]), "idx/t10k-labels.idx1-ubyte")
    dataset = ingested(saved(idx(PIXELS[:4]), "idx/t10k-images.idx3-ubyte").parent)
    assert dataset.label_values == ("0", "1")
    assert_array_equal(dataset.pixels("test")[..., 0], PIXELS[:4])


class Touches:
    """Unpickling one creates its file."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return self.file.touch, ()


def test_nothing_is_unpickled(tmp_path, saved, refusal):
    objects = np.array([[Touches(tmp_path / "unpickled")]] * 20)
    np.save(tmp_path / "objects.npy", objects)
    np.savez(tmp_path / "objects.npz", X=objects)
    np.savez(tmp_path / "labels.npz", X=NUMBERS[:20], y=objects)
    for name in ("objects.npy", "objects.npz", "labels.npz"):
        assert "unpickling" in refusal(tmp_path / name)
    for name in ("pickle.npy", "pickle.npz", "pickle.pkl"):
        assert name in refusal(saved(pickle.dumps(objects), name))
    assert not (tmp_path / "unpickled").exists()


def test_the_default_digits(ingested):
    dataset = ingested("mnist-5k")
    assert (dataset.schema.shape, dataset.schema.two_tone) == ((28, 28, 1), True)
    assert dataset.size("train") == 3500
    # The source is sorted by class.
    assert len(set(next(dataset.batches("train", 100)).labels)) == 10


def test_public_faces_stored_as_columns(shared_data, ingested, contents):
    file = shared_data / "frey" / "frey_rawface.mat"
    faces = contents(ingested(file, transpose=True, shape=(28, 20)))
    assert_array_equal(faces.reshape(1965, 560), scipy.io.loadmat(file)["ff"].T)


def test_public_anomalies_keep_their_label_apart(shared_data, ingested, contents):
    dataset = ingested(file := shared_data / "anomaly" / "cardio.npz", label="y")
    assert dataset.label_values == ("0", "1")
    assert_array_equal(contents(dataset), np.load(file)["X"])


@pytest.mark.slow
def test_public_mnist(shared_data, ingested):
    rows = ingested(shared_data / "mnist").description["rows"]
    assert rows == {"train": 57_000, "validation": 2_000, "calibration": 1_000, "test": 10_000}
