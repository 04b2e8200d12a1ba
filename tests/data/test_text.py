"""Lines of text, and what an encoder is given for them."""

from itertools import permutations

import numpy as np
import pytest
from click.testing import CliRunner

from quantlens import Session
from quantlens._util.errors import InputError
from quantlens.cli import commands
from quantlens.data.preview import previews
from quantlens.recipe.toml import read_recipe
from support.samples import bound, model
from support.text import CLS, PAD, SEP, encoder, save_text, save_tokenizer, sentences


@pytest.fixture
def tokenizer(tmp_path):
    return save_tokenizer(tmp_path)


def given(source, tokenizer, *order, **options):
    net, output = encoder(*order, **options)
    return bound(source, net.graph(output), data_tokenizer=tokenizer)


def rows(sample):
    return [each[0].tolist() for each in sample.inputs]


@pytest.mark.parametrize("order", list(permutations(["ids", "mask", "types"])))
def test_roles_come_from_the_graph(order, tmp_path, tokenizer):
    sample = given(save_text(tmp_path, ["the cat sat the"]), tokenizer, order)[0]
    assert dict(zip(order, rows(sample), strict=True)) == {
        "ids": [CLS, 4, 5, 6, 4, SEP, PAD, PAD],
        "mask": [1, 1, 1, 1, 1, 1, 0, 0],
        "types": [0] * 8,
    }


def test_a_long_line_keeps_its_last_special_token(tokenizer):
    sample = given(["cat " * 30], tokenizer, ("ids",), dtype="int64")[0]
    assert rows(sample) == [[CLS, *[5] * 6, SEP]]
    assert sample.inputs[0].dtype == np.int64


def test_a_free_length_is_not_padded(tokenizer):
    assert rows(given(["cat"], tokenizer, ("ids", "mask"), length=-1)[0]) == [
        [CLS, 5, SEP],
        [1] * 3,
    ]


def test_a_tab_parts_a_pair(tokenizer):
    ids, types = rows(given(["the\tcat sat"], tokenizer, ("ids", "types"))[0])
    assert (ids[:6], types[:6]) == ([CLS, 4, SEP, 5, 6, SEP], [0, 0, 0, 1, 1, 1])


def test_a_file_as_windows_saves_it(tmp_path, tokenizer):
    path = tmp_path / "TEXT.TXT"
    path.write_bytes("\ufeffcafé\r\n\r\n  the cat \r\n".encode())
    dataset = given(path, tokenizer)
    assert [rows(each)[0][:3] for each in dataset] == [[CLS, 7, SEP], [CLS, 4, 5]]
    assert dataset[1].name == f"{path}: line 3"


def test_strings_with_labels(tokenizer):
    dataset = given({"text": ["cat", "the cat"], "y": [1, 0]}, tokenizer)
    assert [each.labels.item() for each in dataset] == [1, 0]


def test_without_a_tokenizer_a_txt_file_is_a_table(tmp_path):
    path = save_text(tmp_path, ["1 2 3 4 5 6 7 9", "8 7 6 5 4 3 2 2"])
    assert rows(given(path, None, ("ids",))[1]) == [[8, 7, 6, 5, 4, 3, 2, 2]]


def test_the_preview_shows_tokens(tokenizer):
    tile = previews(given(["the dog"], tokenizer, ("ids",), length=5))[0].tiles[0]
    assert tile.tokens == ("[CLS]", "the", "[UNK]", "[SEP]", "[PAD]")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" \n\n", "has no text"), (b"caf\xe9", "not UTF-8"), ("cat".encode("utf-16-le"), "null")],
)
def test_a_bad_file(content, message, tmp_path, tokenizer):
    (tmp_path / "text.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        given(tmp_path / "text.txt", tokenizer)


def test_a_missing_or_wrong_tokenizer(tmp_path, tokenizer):
    path = save_text(tmp_path, ["the cat", "w40"])
    for source in path, ["the cat"]:
        with pytest.raises(InputError, match=r"set data\.tokenizer"):
            given(source, None)
    with pytest.raises(InputError, match="Cannot open"):
        given(path, tmp_path / "none.json")
    with pytest.raises(InputError, match=r"is no tokenizer\.json"):
        given(path, path)
    with pytest.raises(InputError, match=r"line 2 has the token id 48, but .* has 40 rows"):
        given(path, tokenizer, vocabulary=40)
    assert "has 64 tokens" in given(path, tokenizer, vocabulary=900).warnings[0]
    with pytest.raises(InputError, match="looks up none of its inputs"):
        bound(path, model(x=(1, 8)), data_tokenizer=tokenizer)


def test_a_recipe_names_its_tokenizer_from_its_own_folder(tmp_path, tokenizer):
    (tmp_path / "recipe.toml").write_text('data.tokenizer = "tokenizer.json"')
    assert read_recipe(tmp_path / "recipe.toml").settings.data_tokenizer == str(tokenizer)


def test_from_text_to_statistics_and_an_export(tmp_path, tokenizer):
    net, output = encoder()
    source, lines = net.save(tmp_path / "model.tflite", output), sentences(24)
    job = [source, "--set", f"data.tokenizer={tokenizer}"]

    def run(command, *more):
        return CliRunner().invoke(commands, [command, *map(str, [*job, *more])])

    text, stats = save_text(tmp_path, lines), tmp_path / "stats.npz"
    assert run("calibrate", "--data", text, "-o", stats).exit_code == 0
    done = run("quantize", "--stats", stats, "--test-data", text, "-o", tmp_path / "out.tflite")
    assert done.exit_code == 0 and "measured with" not in done.output
    assert "would overwrite" in run("quantize", "--data", text, "-o", tokenizer).output
    assert Session(source, lines, tokenizer=tokenizer).evaluate().agreement > 95
