"""A bundle's models open where they lie, go back with all else unchanged, and damage is named."""

import io
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
from click.testing import CliRunner

from quantlens import Bundle, InputError, JobError, Session
from quantlens._util.progress import Progress
from quantlens.cli import commands
from quantlens.formats import read_model
from quantlens.formats.bundles import read_bundle
from support import bundles, text
from support.bundles import litertlm_bytes, litertlm_sections, task_bytes, task_members
from support.litert import worst_sqnr
from support.models import Net, classifier

LABELS = "café\ntea\n".encode()


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """Two bundles of the same two models, with data that fits only the first."""
    monkeypatch.chdir(tmp_path)
    path, samples = classifier(Path("first.tflite"))
    np.savez("first.npz", **samples)
    with zipfile.ZipFile(path, "a") as attached:
        attached.writestr("labels.txt", LABELS)
    net = Net()
    first = path.read_bytes()
    second = net.save(Path("second.tflite"), net.dense(net.input((1, 40), "x"), 40)).read_bytes()
    inner = task_bytes({"second.tflite": second, "empty": b""})
    Path("b.task").write_bytes(task_bytes({"FIRST": first, "é.txt": LABELS, "in.task": inner}))
    sections = [(3, "tf_lite_aux", first), (5, None, LABELS), (3, "tf_lite_embedder", second)]
    Path("b.litertlm").write_bytes(litertlm_bytes(sections))
    return first, second


def run(line, status=0):
    result = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_inspect_lists_the_members_of_nested_bundles(models):
    listed = json.loads(run("inspect b.task --json").stdout)["bundle"]["members"]
    assert [(each["name"], each["kind"], each["bytes"]) for each in listed] == [
        ("FIRST", "model", len(models[0])),
        ("é.txt", "other", len(LABELS)),
        ("in.task/second.tflite", "model", len(models[1])),
        ("in.task/empty", "other", 0),
    ]
    assert "tf_lite_embedder" in run("inspect b.litertlm").stdout
    assert "Attached files: labels.txt" in run("inspect b.task/FIRST").stdout


@pytest.mark.parametrize("alignment", [4, 4096])
def test_one_model_of_a_task_file_changes_and_nothing_else(models, alignment):
    before = {name: each[0] for name, each in task_members(Path("b.task").read_bytes()).items()}
    Path("b.task").write_bytes(task_bytes(before, alignment))
    for output in "q.task", "q.tflite":
        run(f"quantize b.task/in.task/second.tflite --set mode=dynamic -o {output}")
    after = task_members(Path("q.task").read_bytes())
    inner = task_members(after["in.task"][0])
    assert list(after) == list(before) and list(inner) == ["second.tflite", "empty"]
    assert [after[name][0] for name in ("FIRST", "é.txt")] == [models[0], LABELS]
    assert inner["second.tflite"][0] == Path("q.tflite").read_bytes() != models[1]
    for _, date, start in after.values():
        assert date == (2024, 5, 6, 7, 8, 10) and start % max(alignment, 16) == 0
    assert inner["second.tflite"][2] % 16 == 0


def test_a_litertlm_file_is_what_its_builder_would_write(models):
    session = Session("b.litertlm/tf_lite_aux", "first.npz")
    export, alone = session.export("q.litertlm"), session.export("q.tflite").path
    sections = [(3, "tf_lite_aux", alone.read_bytes()), (5, None, LABELS)]
    wanted = litertlm_bytes([*sections, (3, "tf_lite_embedder", models[1])])
    assert export.path.read_bytes() == wanted
    assert (export.bytes, export.file_bytes) == (alone.stat().st_size, len(wanted))
    assert worst_sqnr(Path("first.tflite"), alone, dict(np.load("first.npz"))) > 20


def test_all_are_quantized_but_those_that_lack_ranges(models):
    bundle = Bundle("b.litertlm")
    assert list(bundle.export("q.litertlm", "first.npz")) == ["tf_lite_aux"]
    assert any("tf_lite_embedder is left unchanged" in each for each in bundle.warnings)
    assert litertlm_sections(Path("q.litertlm").read_bytes())[1:] == [LABELS, models[1]]

    done = json.loads(
        run("quantize b.task --data first.npz --set mode=dynamic -o q.task --json").stdout
    )
    assert [each["check"]["status"] for each in done["models"]] == ["passed", "passed"]
    for path in Bundle("q.task").models.values():
        assert any(each.is_quantized for each in read_model(path).tensors.values())


def test_the_bundle_is_written_whole_or_not_at_all():
    Path("q.task").write_text("earlier")
    before = set(Path().iterdir())
    with pytest.raises(JobError, match=r"(?s)^FIRST: .*not written"):
        Bundle("b.task").export("q.task", mode="dynamic", strict=True)
    assert Path("q.task").read_text() == "earlier" and set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("quantize b.task -o b.task --set mode=dynamic", "would overwrite"),
        ("quantize b.task/FIRST -o b.task --set mode=dynamic", "would overwrite"),
        ("quantize b.task -o q.litertlm --set mode=dynamic", "cannot be written as .litertlm"),
        ("quantize b.task -o q.tflite --set mode=dynamic", "To quantize all"),
        ("quantize b.task -o q.task --report r.json", "for one model"),
        ("quantize b.task -o q.task", "No model of the bundle"),
        ("explain b.task image", "holds 2 models: 'FIRST' and 'in.task/second.tflite'"),
        ("explain b.task/third image", "has no model 'third'"),
        ("inspect first.npz", "NumPy arrays"),
        ("inspect first.tflite/inside", "Cannot open"),
    ],
)
def test_a_wrong_call_says_what_to_do(line, words):
    assert words in run(line, status=2).stderr


def test_every_command_takes_a_bundle(models):
    Path("one.litertlm").write_bytes(litertlm_bytes([(3, "tf_lite_aux", models[0])]))
    run("calibrate one.litertlm --data first.npz -o s.stats")
    run("quantize b.task/FIRST --stats s.stats -o q.task")  # It is the same model.
    assert "int8" in run("diff b.task/FIRST q.task").stdout
    assert "keeps" in run("evaluate b.task/FIRST q.task --data first.npz --no-layers").stdout
    run("explain one.litertlm image --stats s.stats")
    run("ranges one.litertlm --stats s.stats -o r.json")
    run("profile one.litertlm --stats s.stats --set target=tflm")


def test_a_bundle_that_changes_on_disk_is_noticed():
    session = Session("b.litertlm/tf_lite_embedder")
    Path("b.litertlm").write_bytes(b"")
    with pytest.raises(InputError, match=r"b\.litertlm has changed"):
        session.set(mode="dynamic")


@pytest.mark.parametrize("format", ["task", "litertlm"])
def test_a_large_member_is_streamed(models, format):
    large = bytes(30_000_000)
    path = Path(f"large.{format}")
    if format == "task":
        path.write_bytes(task_bytes({"m.tflite": models[1], "large": large}))
    else:
        path.write_bytes(litertlm_bytes([(3, "m", models[1]), (1, None, large)]))
    tracemalloc.start()
    bundle = read_bundle(path)
    bundle.write({bundle.models[0].source.path: Path("first.tflite")}, Path("out"), Progress())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(large) / 4 < Path("out").stat().st_size


def test_members_stay_aligned_in_a_zip64_file(monkeypatch, models):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 5000)
    read_bundle(Path("b.task")).write({}, Path("q.task"), Progress())
    members = task_members(content := Path("q.task").read_bytes())
    assert b"PK\x06\x06" in content and members["FIRST"][0] == models[0]
    assert all(start % 16 == 0 for _, _, start in members.values())
    assert read_model(Path("q.task/in.task/second.tflite")).operators


def _sentence_pieces():
    stream, lines = io.BytesIO(), iter(text.sentences(200))
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=lines, model_writer=stream, vocab_size=64, model_type="bpe", minloglevel=2
    )
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["packed", "sentencepiece", "task"])
def test_the_bundles_tokenizer_reads_the_text(kind, tmp_path):
    net, output = text.encoder(order=("ids",))
    model, line = net.save(Path("e.tflite"), output).read_bytes(), "the cat sat"
    if kind == "packed":
        packed = bundles.packed(text.save_tokenizer(tmp_path).read_bytes())
        content, ids = litertlm_bytes([(6, None, packed), (3, "m", model)]), [1, 4, 5, 6, 2]
    else:
        pieces = _sentence_pieces()
        ids = sentencepiece.SentencePieceProcessor(model_proto=pieces).Encode(line, add_bos=True)
        content = litertlm_bytes([(4, None, pieces), (3, "m", model)])
        if kind == "task":
            content = task_bytes({"TF_LITE_PREFILL_DECODE": model, "TOKENIZER_MODEL": pieces})
    Path("e.bundle").write_bytes(content)
    data = text.save_text(tmp_path, [line])
    for session in Session("e.bundle", data), Session("e.tflite", data, tokenizer="e.bundle"):
        dataset = session._workspace.dataset(session._history.recipe.settings)
        assert dataset[0].inputs[0].ravel().tolist()[: len(ids)] == ids[:8]
        assert dataset.tokenizer.decode(np.array(ids)).count("cat") == 1
        with pytest.raises(InputError, match="would overwrite"):
            session.export("e.bundle")


def test_damage_that_could_pass_unseen_is_named(models):
    whole = Path("b.task").read_bytes()
    at = whole.index(models[0]) + len(models[0]) // 2
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    after_inner_zip = whole[: whole.rindex(b"PK\x05\x06", 0, -30) + 22]
    compressed = io.BytesIO()
    with zipfile.ZipFile(compressed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("FIRST", models[0])
    for content, words in (
        (flipped, "'FIRST' does not match its checksum"),
        (after_inner_zip, "list of files is missing"),
        (compressed.getvalue(), "'FIRST' is compressed"),
        (task_bytes({"labels.txt": LABELS}), "holds no .tflite model"),
        (Path("b.litertlm").read_bytes()[:-1], "cut short"),
        (b"LITERTLM\x02" + bytes(40), "version 2.0"),
    ):
        Path("bad.task").write_bytes(content)
        with pytest.raises(InputError, match=words):
            read_model(Path("bad.task/FIRST"))

    Path("bad.task").write_bytes(flipped)
    session = Session("bad.task/in.task/second.tflite")
    session.set(mode="dynamic")
    with pytest.raises(InputError, match="checksum"):
        session.export("q.task", check=False)
    assert not Path("q.task").exists()


@pytest.mark.parametrize("name", ["b.task", "b.litertlm"])
def test_a_mutant_is_refused_or_is_written_back_whole(name):
    whole, random = Path(name).read_bytes(), np.random.default_rng(0)
    marks = [at for at in range(len(whole)) if whole[at : at + 2] == b"PK"]
    lists = [at + each for at in marks for each in range(46)] if name == "b.task" else range(500)
    path, refused = Path(f"mutant_{name}"), 0
    for number in range(300):
        content = bytearray(whole)
        for at in random.choice(lists, random.integers(1, 4)):
            content[min(at, len(whole) - 1)] = random.choice([0, 1, 255, random.integers(256)])
        path.write_bytes(content[: random.integers(len(whole))] if number % 10 == 0 else content)
        try:
            if not (bundle := read_bundle(path)):
                read_model(path)
            for each in bundle.models:
                read_model(each.source.path)
            bundle.write({}, Path(f"copy_{name}"), Progress())
        except InputError as error:
            refused += 1
            assert path.name in str(error)
        else:
            before, after = (
                [(each.name, b"".join(each.pieces())) for each in found.members]
                for found in (bundle, read_bundle(Path(f"copy_{name}")))
            )
            assert before == after
    assert 100 < refused < 300
