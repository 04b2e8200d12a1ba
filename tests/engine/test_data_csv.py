"""CSV rows as samples, as spreadsheets and scripts save them."""

import numpy as np
import pytest

from quantlens.errors import InputError
from support.models import Net
from support.quantizing import quantize
from support.samples import bound, labels_of, model, values_of

VALUES = [[0.5, 1234.5, -3], [1.25, 2, 0]]
PLAIN = "0.5,1234.5,-3\n1.25,2,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, graph=None, encoding="utf-8", **settings):
        (tmp_path / "data.CSV").write_text(text, encoding, newline="")
        return bound(tmp_path / "data.CSV", graph or model(x=(1, 3)), **settings)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "x,y,z\r" + PLAIN.replace("\n", "\r").rstrip(),
        "a;b;c\n0,5;1234,5;-3\n1,25;2;0\n",
        "sep=;\n0,5;1.234,5;−3\n1,25;2;0\n",
        "0,5\t1\xa0234,5\t-3\n1,25\t2\t0\n",
        "0.5;1'234.5;-3\n1.25;2;FALSE\n",
        '"0.5","1,234.5","-3"\n"1.25","2","0"\n',
        '"0,5","1234,5",-3\n"1,25",2,0\n',
        "# a b c\n5.0e-01  1.2345e+03 -3.0e+00\n1.25e+00 2 0\n",
        ",,,,\n,a,b,c,\n,0.5, 1234.5, -3,\n  \n,1.25, 2, 0,\n,,,,\n,,,,\n",
        "Run of May\nRows,2\n\na,b,c\nV,mA,°C\n" + PLAIN,
        "a,b,c\n0.5,1234.5,-3\na,b,c\n1.25,2,0\n",
        "0,1,2\n" + PLAIN,
        ",0,1,2\n0,0.5,1234.5,-3\n1,1.25,2,0\n",
        '"","a","b","c"\n"1",0.5,1234.5,-3\n"2",1.25,2,0\n',
    ],
)
def test_each_form_gives_the_same_samples(text, read):
    dataset = read(text)
    assert values_of(dataset).tolist() == VALUES
    assert labels_of(dataset) == [None, None] and not dataset.warnings


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("a,b,c, Label \n0.5,1234.5,-3,1\n1.25,2,0,0\n", {}),
        ("y,a,b,c\n1.0,0.5,1234.5,-3\n0.0,1.25,2,0\n", {}),
        ("class,400,410,420\nZebra,0.5,1234.5,-3\napple,1.25,2,0\n", {}),
        ("0.5,1234.5,-3,1\n1.25,2,0,0\n", {"data_label_column": 4}),
        (
            "t;a;b;c;Größe\n1;0,5;1234,5;-3;l\n2;1,25;2;0;k\n",
            {"data_label_column": "GRÖSSE", "data_skip_columns": "t"},
        ),
    ],
)
def test_labels(text, settings, read):
    dataset = read(text, **settings)
    assert values_of(dataset).tolist() == VALUES and labels_of(dataset) == [1, 0]


def test_three_decimals_follow_the_delimiter(read):
    for text in "1.234,5.678,9\n", "1,234;5,678;9\n", "1.234;5.678;9.000\n1;2;0.125\n":
        np.testing.assert_allclose(read(text)[0].inputs[0], [[1.234, 5.678, 9]], 1e-6)
    assert read("1.234;5;6\n1;2;0,5\n")[0].inputs[0].tolist() == [[1234, 5, 6]]


def test_a_column_of_text_is_left_out_with_a_warning(read):
    dataset = read("when,a,b,c\n9:00,0.5,1234.5,-3\n9:01,1.25,2,0\n")
    assert values_of(dataset).tolist() == VALUES
    assert "no input takes column 1 ('when')" in dataset.warnings[0]


def test_rows_take_the_shape_of_the_input(read):
    text = "1,2,3,4,5,6\n7,8,9,10,11,12\n"
    for shape in (1, 2, 3), (-1, 2, 3), (1, -1, 3), (2, 2, 3):
        values = values_of(read(text, model(x=shape)))
        np.testing.assert_array_equal(values, np.arange(1, 13).reshape(2, 2, 3))


def test_several_inputs_go_by_the_header(read):
    graph = model(ids=((1, 2), "int32"), gain=(1, 1))
    (sample,) = read("gain,ids[0],ids[1]\n0.5,7,8\n", graph)
    assert [each.tolist() for each in sample.inputs] == [[[7, 8]], [[0.5]]]
    with pytest.raises(InputError, match="no column for the input 'ids'"):
        read("0.5,7,8\n", graph)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("a,b,c\n", "no rows of numbers"),
        ("a,b,c\n1,2,3\n\n4,#DIV/0!,6\n", r"line 4, column 2 \('b'\) holds '#DIV/0!'"),
        ("1,12%,3\n4,5,6\n", "line 1, column 2 holds '12%'"),
        ("1,,3\n4,5,6\n", "line 1, column 2 holds nothing"),
        ("1,2,3\n4,5,6\n7,8", "line 3, column 3 holds nothing"),
        (
            "1,2,3\n4,5,6\n7,8,9,5\n",
            "line 3, column 4 holds '5', where the other rows have nothing",
        ),
        ("a,b,c\n1,2,3\n4,nan,6\n", "line 3 holds NaN for the input"),
        ("1;2.500;3\n", "line 1, column 2 holds '2.500', whose mark may be"),
        ('1,"2,500",3\n', "line 1, column 2 holds '2,500', whose mark may be"),
        ("1,5;2;3\n4.5;5;6\n", "line 2, column 1 holds '4.5', but .* decimal comma"),
        ("1,2,3,0\n4,5,6,1\n", "4 columns of numbers .* data.label_column=4"),
        ("a,b,label\n1,2,0\n", "2 columns of numbers"),
        ("a,b,label\n1,1,2,0\n", "3 names in line 1, but 4 values in line 2"),
        ("0,1,2\n4,5,6\n", "line 1, counts 0, 1, 2"),
        ("1,2,3\n4,5,6\n5,7,9\n", "line 3, holds the totals"),
        ('1,2,3\n4,5,"6\n7,8,9\n', "line 2, is not valid CSV"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message, read):
    with pytest.raises(InputError, match=f"data.CSV.* {message}"):
        list(read(text))


def test_a_column_that_is_not_there(read):
    with pytest.raises(InputError, match=r"no such column.*Did you mean 'kind'"):
        read("a,b,c,kind\n1,2,3,4\n", data_label_column="knid")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(encoding, read):
    with pytest.raises(InputError, match="not UTF-8 text"):
        read("a,b,°C\n" + PLAIN, encoding=encoding)


def test_a_csv_file_exports_the_bytes_of_its_array(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.dense(net.input((1, 300), "x"), 4))
    values = net.samples()["x"][:, 0]
    lines = (";".join(map(str, row)).replace(".", ",") + ";" for row in values)
    (tmp_path / "data.csv").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    expected = quantize(path, values).path.read_bytes()
    assert quantize(path, tmp_path / "data.csv").path.read_bytes() == expected
