"""Labels are matched to the model's own classes, or give no accuracy and say why."""

import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from quantlens.graph.model import Attachment
from support.models import Net
from support.samples import bound, described, labels_of, metadata

ROWS = np.array([[0.5, 2], [3, 1], [7, 4]])


def classifier(label_file=None):
    net = Net()
    graph = net.graph(net.dense(net.input((1, 2), "x"), 4))
    if label_file is None:
        return graph
    attached = Attachment("labels.txt", label_file.encode(), (2020, 1, 1, 0, 0, 0))
    return replace(described(metadata(std=[32]), graph), attachments=(attached,))


@pytest.fixture(params=["csv", "npz", "bytes", "folder"])
def labelled(request, tmp_path):
    def labelled(*names):
        if request.param == "csv":
            rows = (f"{a},{b},{name}\n" for (a, b), name in zip(ROWS, names, strict=True))
            (tmp_path / "data.csv").write_text("a,b,label\n" + "".join(rows), "utf-8")
            return tmp_path / "data.csv"
        if request.param == "npz":
            np.savez(tmp_path / "data.npz", x=ROWS, y=names)
            return tmp_path / "data.npz"
        if request.param == "bytes":
            return {"x": ROWS, "y": np.char.encode(names, "utf-8")}
        for row, name in zip(ROWS, names, strict=True):
            (tmp_path / name).mkdir()
            np.save(tmp_path / name / "0.npy", row)
        return tmp_path

    return labelled


def test_the_label_file_or_the_setting_gives_the_order(labelled):
    data = labelled("Cat", "sea_lion", unicodedata.normalize("NFD", "zébu"))
    dataset = bound(data, classifier("sea lion\r\nzébu\r\ndog\r\ncat\r\n"))
    assert labels_of(dataset) == [3, 0, 1] and not dataset.warnings
    assert labels_of(bound(data, classifier(), data_class_names="a,zébu,cat,sea lion")) == [2, 3, 1]


@pytest.mark.parametrize(
    ("label_file", "setting", "cause"),
    [
        (None, "none", "no label file to give their order"),
        (None, "sorted", "scores 4 classes, but 3 are named"),
        ("a\nb\nd\ne", "none", "no single class named 'c'"),
        ("a\nb\nc\nb", "none", "no single class named 'b'"),
    ],
)
def test_names_of_unknown_order_give_no_accuracy(label_file, setting, cause, labelled):
    dataset = bound(labelled("a", "b", "c"), classifier(label_file), data_class_names=setting)
    assert labels_of(dataset) == [None] * 3
    assert cause in dataset.warnings[0] and "data.class_names" in dataset.warnings[0]


def test_numbers_that_are_not_the_model_s_classes(labelled):
    data = labelled("1", "2", "4")
    assert (
        "run from 1 to 4, but the model's classes are 0 to 3"
        in bound(data, classifier()).warnings[0]
    )
    assert labels_of(bound(data, classifier(), data_class_names=[1, 2, 3, 4])) == [0, 1, 3]


def test_as_many_names_as_classes_are_presumed_to_be_in_sorted_order():
    data = {"x": np.arange(8.0).reshape(4, 2), "y": np.array(["d", "a", "c", "b"])}
    dataset = bound(data, classifier())
    assert labels_of(dataset) == [3, 0, 2, 1] and not dataset.warnings
    assert dataset.labels_are_presumed and "data.class_names" in dataset.presumed_labels_warning
    assert not bound(data, classifier(), data_class_names="sorted").labels_are_presumed
    assert not bound(data, classifier("b\na\nc\nd")).labels_are_presumed
