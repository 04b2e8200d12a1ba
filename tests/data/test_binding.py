"""The forms that samples come in, and what a model is given for them."""

from dataclasses import replace

import numpy as np
import pytest

from quantlens._util.errors import InputError, JobError
from quantlens.data import load_data, noise_samples
from quantlens.graph import Graph, Params, Signature
from support.models import Net
from support.samples import bound, model, values_of

VALUES = np.arange(24, dtype=np.float32).reshape(4, 2, 3)


def samples(source, graph=None, **settings):
    return list(bound(source, graph or model(signal=(1, 2, 3)), **settings))


def given(*arguments, position=0, **settings):
    return values_of(samples(*arguments, **settings), position)


def saved(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


@pytest.mark.parametrize("key", ["signal", "serving_default_signal:0", "x", "arr_0"])
def test_an_npz_by_any_name_of_the_input(key, tmp_path):
    path = saved(tmp_path, **{key: VALUES}, y=[3, 1, 0, 2])
    np.testing.assert_array_equal(given(path), VALUES)
    assert [each.labels.item() for each in samples(path)] == [3, 1, 0, 2]


def test_python_objects():
    graph = model(a=(1, 2, 3), b=(1, 2, 3))
    forms = [
        {"b": -VALUES, "a": VALUES},
        [{"a": each, "b": -each} for each in VALUES],
        ([each, -each] for each in VALUES),
    ]
    for form in forms:
        np.testing.assert_array_equal(given(form, graph, position=1), -VALUES)
    np.testing.assert_array_equal(given(iter(VALUES)), VALUES)


def test_a_generator_that_refills_one_buffer():
    def refill(buffer):
        for each in VALUES:
            buffer[:] = each
            yield buffer

    np.testing.assert_array_equal(given(refill(np.empty((2, 3)))), VALUES)


def test_an_input_named_y_is_no_label():
    first, *_ = samples({"x": VALUES, "y": -VALUES}, model(x=(1, 2, 3), y=(1, 2, 3)))
    assert first.labels is None and first.inputs[1].min() == -5


def test_a_fixed_batch_is_filled_from_the_start():
    np.testing.assert_array_equal(given(VALUES, model(x=(3, 2, 3))), VALUES[[0, 1, 2, 3, 0, 1]])


def test_a_folder_of_npy_files_in_the_order_of_their_numbers(tmp_path):
    for number in 10, 9, 1:
        np.save(tmp_path / f"frame_{number}.npy", np.full((number, 3), number))
    (tmp_path / "._frame_1.npy").write_bytes(b"left by macOS")
    shapes = [each.inputs[0].shape for each in samples(tmp_path, model(x=(1, -1, 3)))]
    assert shapes == [(1, 1, 3), (1, 9, 3), (1, 10, 3)]
    assert load_data(tmp_path).files == tuple(tmp_path / f"frame_{n}.npy" for n in (1, 9, 10))


def test_mean_and_std_apply_by_channel_and_spare_indices():
    graph, ids = model(signal=(1, 2, 3), ids=((1,), "int32")), [4, 5, 6, 7]
    first, *_ = samples({"signal": VALUES, "ids": ids}, graph, data_mean="0, 1, 2", data_std=3)
    assert first.inputs[0].tolist() == [[[0, 0, 0], [1, 1, 1]]]
    assert first.inputs[1].dtype == np.int32 and first.inputs[1] == [4]


@pytest.mark.parametrize(
    ("data", "graph", "message"),
    [
        (VALUES.reshape(4, 3, 2), None, "shape 3×2, but the input .* takes 1×2×3"),
        (VALUES[:0], None, "no samples"),
        (iter([]), None, "no samples"),
        (5, None, "must be a path"),
        (VALUES.astype(str), None, "not real numbers"),
        (
            np.where(VALUES == 20, np.nan, VALUES),
            None,
            "sample 3 holds NaN for .*signal.* at .0, 2.",
        ),
        (np.where(VALUES == 20, np.nan, VALUES), model(x=(2, 2, 3)), "sample 3 holds NaN"),
        (np.where(VALUES == 20, np.nan, VALUES), model(x=((2, 3), "int32")), "sample 3 holds NaN"),
        (np.where(VALUES == 7, -np.inf, VALUES), None, "sample 1 holds an infinity"),
        (VALUES.astype(float) * 1e38, None, "sample 0 .* more than float32 can hold"),
        (VALUES.reshape(4, 3, 2), None, "transpose them"),
        ([VALUES[0], VALUES[0, 0]], model(x=(2, 2, 3)), "sample 1 has the shape 3"),
        ({"a": VALUES, "c": VALUES}, model(a=(2, 3), b=(2, 3)), "no array for the input 'b'"),
        ({"a": VALUES, "b": VALUES[1:]}, model(a=(2, 3), b=(2, 3)), "4 for 'a' and 3 for 'b'"),
        (VALUES + 0.5, model(ids=((2, 3), "int32")), "whole numbers"),
    ],
)
def test_data_that_does_not_fit_names_the_cause(data, graph, message):
    with pytest.raises(InputError, match=message):
        samples(data, graph)


def test_files_that_cannot_be_read_name_the_cause(tmp_path):
    whole = saved(tmp_path, x=VALUES).read_bytes()
    contents = {
        "is empty": b"",
        "cut short": whole[:-30],
        "not a NumPy": b"1,2",
    }
    for message, content in contents.items():
        (tmp_path / "data.npz").write_bytes(content)
        with pytest.raises(InputError, match=f"data.npz .*{message}"):
            samples(tmp_path / "data.npz")
    with pytest.raises(InputError, match=r"no images, recordings or .npy files"):
        samples(tmp_path)


def test_any_sample_can_be_had_alone_and_says_which_it_is(tmp_path):
    nets = [Net(), Net(1)]
    for net in nets:
        net.input((1, 2, 3), "x")
    signatures = (Signature("few", 0, {"x": 0}, {}), Signature("many", 1, {"x": 0}, {}))
    graph = Graph(tuple(net.subgraph() for net in nets), signatures)
    path = saved(tmp_path, **{"few/x": -VALUES[:2], "many/x": VALUES})
    dataset = bound(path, graph)
    assert [dataset[index].inputs[0][0, 0, 1] for index in range(6)] == [-1, 1, -7, 7, 13, 19]
    assert dataset[-1].name == f"{path}: sample 3"


@pytest.mark.parametrize("scale", [-1.0, np.nan, np.inf])
def test_noise_for_an_input_with_a_senseless_scale(scale):
    net = Net()
    x = net.input((1, 4), "x", "int8")
    net.tensors[x] = replace(net.tensors[x], params=Params.of(scale, 0))
    assert np.isfinite(values_of(noise_samples(net.graph(x), 2))).all()


def test_noise_is_refused_for_a_huge_input():
    with pytest.raises(JobError, match="too many to check it on noise"):
        noise_samples(model(x=(1, 2**31 - 1)), 8)
