"""CSV rows as samples, as spreadsheets and scripts save them."""

import numpy as np
import pytest

from quantlens._util.errors import InputError
from support.models import Net
from support.quantizing import quantize
from support.samples import bound, labels_of, model, values_of

VALUES = [[0.5, 1234.5, -3], [1.25, 2, 0]]
PLAIN = "0.5,1234.5,-3\n1.25,2,0\n"
TABLE = np.random.default_rng(0).normal([0, 5, -40], [1, 3, 20], (40, 3)).round(4)


def as_text(rows):
    return "".join(",".join(f"{value:.10g}" for value in row) + "\n" for row in rows)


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
        "Run of May\n" + PLAIN,
        "0,5 1234,5 -3\n1,25 2 0\n",
        "x_2,x_0,x_1\n-3,0.5,1234.5\n0,1.25,2\n",
        ",3,1,2\n0,-3,0.5,1234.5\n1,0,1.25,2\n",
        "f3,f1,f2\n-3,0.5,1234.5\n0,1.25,2\n",
        "x10,x11,x9\n1234.5,-3,0.5\n2,0,1.25\n",
        "lag_3,lag_2,lag_1\n" + PLAIN,
        "4000,3990,3980,time\n0.5,1234.5,-3,1\n1.25,2,0,2\n",
        "Unnamed: 0.1,Unnamed: 0,a,b,c\n0,0,0.5,1234.5,-3\n1,1,1.25,2,0\n",
        *(
            f"{name},x,y,z\n1700,0.5,1234.5,-3\n1720,1.25,2,0\n"
            for name in ("timestamp", "Time (s)", "t", "ID", "sampleId", "row_no", "millis", "#")
        ),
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
        ("class,400,410,420\nzebra,0.5,1234.5,-3\napple,1.25,2,0\n", {}),
        ("0.5,1234.5,-3,1\n1.25,2,0,0\n", {"data_label_column": 4}),
        (
            "t;a;b;c;Größe\n1;0,5;1234,5;-3;l\n2;1,25;2;0;k\n",
            {"data_label_column": "GRÖSSE", "data_skip_columns": "t"},
        ),
    ],
)
def test_labels(text, settings, read):
    dataset = read(text, data_class_names="sorted", **settings)
    assert values_of(dataset).tolist() == VALUES and labels_of(dataset) == [1, 0]


@pytest.mark.parametrize("header", ["time,x,y,z,label", "index,a,b,c,y", "id,x_0,x_1,x_2,y"])
def test_an_index_beside_labels(header, read):
    dataset = read(header + "\n1,0.5,1234.5,-3,1\n2,1.25,2,0,0\n")
    assert values_of(dataset).tolist() == VALUES and labels_of(dataset) == [1, 0]
    assert not dataset.warnings


def test_a_clock_under_any_name_is_left_out_with_a_warning(read):
    dataset = read("zeit,x,y,z\n" + as_text(np.c_[np.arange(40) * 20, TABLE]))
    np.testing.assert_allclose(values_of(dataset), TABLE, 1e-6)
    assert "no input takes column 1 ('zeit')" in dataset.warnings[0]
    with pytest.raises(InputError, match="4 columns of numbers"):
        read("zeit,a,b,y\n" + as_text(np.c_[np.arange(40) * 20, TABLE]), model(x=(1, 2)))


def test_a_time_that_the_model_may_take(read):
    text = "time,a,b\n" + PLAIN
    assert "looks like an index or a time" in read(text).warnings[0]
    dataset = read(text, data_input_columns="time,a,b")
    assert values_of(dataset).tolist() == VALUES and not dataset.warnings
    assert values_of(read(text, model(x=(1, -1)))).tolist() == [row[1:] for row in VALUES]


@pytest.mark.parametrize("header", ["z,x,y", "az,ax,ay", "Acc Z (g),Acc X (g),Acc Y (g)"])
def test_axes_go_in_the_order_x_y_z(header, read):
    dataset = read(header + "\n-3,0.5,1234.5\n0,1.25,2\n")
    assert values_of(dataset).tolist() == VALUES and "read in this order" in dataset.warnings[0]


def test_rows_of_dashes_are_left_out_wherever_they_are(read):
    dataset = read("a,b,c\n-,-,-\n" + PLAIN + "---,---,---\n")
    assert values_of(dataset).tolist() == VALUES and "line 2 and line 5" in dataset.warnings[0]


def test_a_y_that_may_be_labels_is_named(read):
    assert "y is read as data" in read("x_0,x_1,y\n" + PLAIN).warnings[0]


def test_an_order_that_the_names_do_not_settle(read):
    text = "pm10,pm1,pm25\n" + PLAIN
    assert values_of(read(text)).tolist() == VALUES
    assert "data.input_columns" in read(text).warnings[0]
    assert values_of(read(text, data_input_columns="2,3,1"))[1].tolist() == [2, 0, 1.25]


@pytest.mark.parametrize(
    "header", ["x1,y1,x0,y0", "p_1_0,p_1_1,p_0_0,p_0_1", "x[2],x[3],x[0],x[1]"]
)
def test_numbered_columns_of_two_axes(header, read):
    assert values_of(read(header + "\n7,8,5,6\n", model(x=(1, 2, 2)))).ravel().tolist() == [
        5,
        6,
        7,
        8,
    ]


STATISTICS = {
    "Total": TABLE.sum(0),
    "Average": TABLE.mean(0),
    "Min": TABLE.min(0),
    "Max": TABLE.max(0),
    "Median": np.median(TABLE, 0),
    "Std": TABLE.std(0, ddof=1),
    "Count": np.full(3, len(TABLE)),
}


@pytest.mark.parametrize("caption", [None, "id", "name", "label"])
@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ("", "Total"),
        ("", "Total Average"),
        ("Average", ""),
        ("Count", ""),
        ("Min Max", "Std"),
        ("", " ".join(STATISTICS)),
    ],
)
def test_summary_rows_are_left_out(top, bottom, caption, read):
    def rows(names):
        return [(name, STATISTICS[name]) for name in names.split()]

    samples = [(at if caption == "id" else "walk", row) for at, row in enumerate(TABLE)]
    lines = [
        f"{first},{as_text([row])}" if caption else as_text([row])
        for first, row in (*rows(top), *samples, *rows(bottom))
    ]
    dataset = read((f"{caption},a,b,c\n" if caption else "a,b,c\n") + "".join(lines))
    np.testing.assert_allclose(values_of(dataset), TABLE, 1e-6)
    assert "are not samples, so these are left out: line" in dataset.warnings[-1]


def test_samples_that_only_resemble_summaries_are_kept(read):
    images = np.abs(TABLE).round()
    for table in np.r_[[[0, 0, 0]], images, [[255, 255, 255]]], np.arange(3, 63).reshape(20, 3):
        assert len(read(as_text(table))) == len(table)
    text = "a,b,c,label\n1,2,4,average\n7,5,6,good\n3,9,2,average\n"
    assert labels_of(read(text, data_class_names="good,average")) == [1, 0, 1]


@pytest.mark.parametrize("header", ["", "a,b,c\n", "a,b,c\nV,V,mA\n"])
@pytest.mark.parametrize("row", ["NA,NA,NA", "#N/A,null,?", "NaN,,", "1,n/a,3", "1,,"])
def test_a_missing_value_is_refused_wherever_it_is(header, row, read):
    for place in 0, 2, 4:
        rows = PLAIN.splitlines() * 2
        rows.insert(place, row)
        line = header.count("\n") + place + 1
        with pytest.raises(InputError, match=f"line {line}, column .* needs a value"):
            read(header + "\n".join(rows))


def test_missing_values_beside_text_are_no_header(read):
    with pytest.raises(InputError, match="line 1, column 2 holds 'NA'"):
        read("9:00,NA,NA,NA\n9:01,1,2,3\n9:02,4,5,7\n")
    with pytest.raises(InputError, match=r"line 1, column 1 .* holds 'NA'"):
        read("NA,NA,NA\na,b,c\n" + PLAIN)


def test_a_file_of_several_chunks(read, monkeypatch):
    monkeypatch.setattr("quantlens.data.readers.csv_table._CHUNK_CELLS", 1)
    text = "a,b,c\n" + as_text(TABLE)
    np.testing.assert_allclose(values_of(read(text + as_text([TABLE.sum(0)]))), TABLE, 1e-6)
    with pytest.raises(InputError, match="line 43, column 4 holds '4'"):
        read(text + "\n1,2,3,4\n")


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
    (sample,) = read("ids_1,gain,ids[0]\n8,0.5,7\n", graph)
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
        ("a,b,c\n1,2,3\n4,nan,6\n", "line 3, column 2 .* holds 'nan', where a sample needs"),
        ("1;2.500;3\n", "line 1, column 2 holds '2.500', whose mark may be"),
        ('1,"2,500",3\n', "line 1, column 2 holds '2,500', whose mark may be"),
        ("1,5;2;3\n4.5;5;6\n", "line 2, column 1 holds '4.5', but .* decimal comma"),
        ("1,2,3,0\n4,5,6,1\n", "4 columns of numbers .* data.label_column=4"),
        ("x,y,z,kind\n1,2,3,0\n4,5,6,1\n", "4 columns of numbers"),
        ("a,b,label\n1,2,0\n", "2 columns of numbers"),
        ("a,b,label\n1,1,2,0\n", "3 names in line 1, but 4 values in line 2"),
        ("0,1,2\n4,5,6\n", "line 1, counts 0, 1, 2"),
        ('1,2,3\n4,5,"6\n7,8,9\n', "is not valid CSV"),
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
