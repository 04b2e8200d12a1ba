"""Array files in every layout, read a little at a time, and changed while they are open."""

import os
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from quantlens._util.errors import InputError, JobError
from quantlens.data import load_data, storage
from quantlens.data.readers import numpy_files
from support.models import classifier
from support.quantizing import quantize
from support.samples import bound, model, values_of

SAVERS = {
    "plain.npy": np.save,
    "stored.npz": lambda path, values: np.savez(path, y=np.arange(len(values)), x=values),
    "compressed.npz": np.savez_compressed,
}
every_file = pytest.mark.parametrize("name", SAVERS)
every_order = pytest.mark.parametrize("order", "CF")


def saved(folder, name, values):
    SAVERS[name](folder / name, values)
    return folder / name


def test_every_layout_exports_the_same_bytes(tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    clean = data["image"][:8]

    def exported(data):
        return quantize(path, data, data_mean="0.1, 0.2, 0.3", data_std=0.7).path.read_bytes()

    expected = exported(clean)
    layouts = clean[:, 0].astype(float), np.asfortranarray(clean, ">f8"), clean.astype(">f4")
    for name, values in zip(SAVERS, layouts, strict=True):
        assert exported(saved(tmp_path, name, values)) == expected, name


@every_file
@every_order
def test_any_thread_reads_any_row(name, order, tmp_path, monkeypatch):
    monkeypatch.setattr(numpy_files, "_TILE", 16)
    monkeypatch.setattr(storage, "_READ_AHEAD", 200)
    monkeypatch.setattr(storage, "_IN_MEMORY", 100)
    for count in 3, 41:
        values = np.arange(count * 30).reshape(count, 2, 5, 3).astype(">i2", order)
        dataset = bound(saved(tmp_path, name, values), model(x=(1, 2, 5, 3)))
        rows = np.random.default_rng(0).integers(0, count, 100)
        with ThreadPoolExecutor(3) as threads:
            shuffled = values_of(threads.map(dataset.__getitem__, rows))
        np.testing.assert_array_equal(shuffled, values[rows])
        np.testing.assert_array_equal(values_of(dataset), values)


@pytest.mark.parametrize(
    ("name", "order"), [*((name, "C") for name in (*SAVERS, "generator")), ("plain.npy", "F")]
)
def test_memory_does_not_follow_the_data(name, order, tmp_path):
    values = np.zeros((400, 25_000), np.float32, order)
    values[:, 0] = np.arange(400)
    source = saved(tmp_path, name, values) if name in SAVERS else iter(values)
    tracemalloc.start()
    try:
        firsts = [each.inputs[0][0, 0] for each in bound(source, model(x=(1, 25_000)))]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert firsts == list(range(400)) and peak < values.nbytes / 2


@every_file
@pytest.mark.parametrize("harm", ["cut", "replaced", "removed"])
def test_a_file_that_changes_while_it_is_open(name, harm, tmp_path):
    path = saved(tmp_path, name, np.arange(60.0).reshape(10, 6))
    dataset = bound(path, model(x=(1, 6)))
    if harm == "cut":
        os.truncate(path, 150)
    elif harm == "replaced":
        os.utime(saved(tmp_path, name, np.ones((10, 6))), (1, 1))
    else:
        path.unlink()
    with pytest.raises(InputError, match=f"{name} has changed or gone"):
        list(dataset)


@every_file
def test_damage_anywhere_is_refused_or_harmless(name, tmp_path):
    values = np.arange(12, dtype=np.float32).reshape(2, 6)
    path = saved(tmp_path, name, values)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        for content in whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]:
            path.write_bytes(content)
            try:
                read = values_of(bound(path, model(x=(1, 6))))
            except InputError as error:
                refused += name in str(error)
            else:  # An .npy file has no checksum.
                assert name.endswith(".npy") or np.array_equal(read, values)
    assert refused > len(whole) / 3


def test_pickles_are_refused_unread(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "folder").mkdir()
    trap = np.array([Trap()])
    np.save(tmp_path / "folder" / "0.npy", trap)
    for path in tmp_path / "folder", *(saved(tmp_path, name, trap) for name in SAVERS):
        with pytest.raises(InputError, match="pickled"):
            bound(path, model(x=(1, 6)))
    assert not (tmp_path / "sprung").exists()


def test_a_zip_of_something_else(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(InputError, match=r"holds no NumPy arrays.*\.csv"):
        load_data(tmp_path / "book.xlsx")


def test_no_room_for_a_working_copy(tmp_path, monkeypatch):
    path = saved(tmp_path, "compressed.npz", np.zeros((10, 100)))
    monkeypatch.setattr(storage, "_IN_MEMORY", 100)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    with pytest.raises(JobError, match="working copy in"):
        load_data(path)


def test_an_attention_mask_may_hold_minus_infinity():
    masks = np.where(np.tri(4), 0, -np.inf)
    np.testing.assert_array_equal(values_of(bound(masks, model(mask=(1, 4)))), masks)
