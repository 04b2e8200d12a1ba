"""The task of a language model, against figures that are worked out here."""

import numpy as np
import pytest

from quantlens import Session
from quantlens._util.progress import Progress
from quantlens.formats import read_model
from quantlens.metrics import Runner
from quantlens.metrics.drawing import Mark
from quantlens.recipe import Settings
from quantlens.workspace import Judging, Workspace
from support import litert
from support.decoders import save_decoder, save_plain
from support.quantizing import recipe_of
from support.text import CLS, PAD, SEP, WORDS, encoder, save_tokenizer, sentences

ROUGH = {"mode": "weight_only", "weight_bits": 4, "effort": "fast", "min_elements": 1}


def log_softmax(logits):
    logits = logits.astype(float) - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def test_the_figures_leave_padding_out(tmp_path):
    source, lines = save_plain(tmp_path / "model.tflite", 12), sentences(40)
    session = Session(source, test_data=lines, tokenizer=save_tokenizer(tmp_path))
    session.set(**ROUGH)
    export = session.export(tmp_path / "out.tflite")

    rows = [[CLS, *map(WORDS.index, line.split()), SEP] for line in lines]
    ids = np.array([row + [PAD] * (12 - len(row)) for row in rows])
    p, q = (log_softmax(litert.run(each, {"ids": ids})[0][:, 0]) for each in (source, export.path))
    real, check = ids != PAD, export.check
    assert check.task == "language_model" and 50 < check.agreement < 100
    assert check.agreement == pytest.approx(100 * (p.argmax(-1) == q.argmax(-1))[real].mean())
    assert check.kl_divergence == pytest.approx((np.exp(p) * (p - q)).sum(-1)[real].mean(), 1e-3)
    for logs, perplexity in (p, check.score.reference), (q, check.score.other):
        chosen = np.take_along_axis(logs[:, :-1], ids[:, 1:, None], -1)[real[:, 1:]]
        assert perplexity == pytest.approx(np.exp(-chosen.mean()), 1e-3)
    assert "KL divergence" in check.verdict and "perplexity goes from" in check.verdict


def test_the_drawing_marks_the_tokens_that_differ(tmp_path):
    source = save_decoder(tmp_path / "model.tflite")
    workspace = Workspace(source, judging=Judging(test_data=sentences(60)))
    recipe = recipe_of(**ROUGH, data_tokenizer=save_tokenizer(tmp_path))
    judge, result = workspace.bound(recipe.settings).judge, workspace.snapshot(recipe).result
    with Runner(Progress()) as runner:
        gallery = judge.compare(runner, result, with_gallery=True).gallery
    worst = gallery.ranking[0]
    panels = gallery.drawing(worst.position).panels
    ours, theirs = panels["Float"].words, panels["Quantized"].words
    differs = [a.text != b.text for a, b in zip(ours, theirs, strict=True)]
    assert 100 * (1 - np.mean(differs)) == pytest.approx(worst.agreement) != 100
    text = panels["Text"].words[-len(ours) :]
    assert [each.mark is Mark.DIFFERS for each in text] == differs
    ids = judge.samples[worst.position].tokens.ids[0]
    assert [each.text.strip() for each in text] == [WORDS[id] for id in ids]


def test_a_model_that_looks_ahead_predicts_no_next_token(tmp_path):
    source = save_plain(tmp_path / "model.tflite", 12, ahead=True)
    session = Session(source, sentences(8), tokenizer=save_tokenizer(tmp_path))
    session.set(**ROUGH)
    assert session.evaluate().task != "language_model"


def test_a_decoder_by_default_and_against_another_file(tmp_path):
    source = save_decoder(tmp_path / "model.tflite", (4, 8), mask_input=True, prefill_logits=True)
    lines, tokenizer = sentences(150), save_tokenizer(tmp_path)
    check = Session(source, lines, tokenizer=tokenizer).export(tmp_path / "out.tflite").check
    assert (check.task, check.held_out) == ("language_model", 4)
    assert check.agreement >= 90 and "keeps its" in check.verdict

    def same(reference, candidate):
        return 100 * np.mean(reference[0].argmax(-1) == candidate[0].argmax(-1))

    own = Session(source, test_data=lines, tokenizer=tokenizer, metric=same)
    own.set(**ROUGH)
    export = own.export(tmp_path / "rough.tflite")
    settings = Settings().changed({"data.tokenizer": tokenizer})
    found = Workspace(source, lines).evaluate(read_model(export.path), settings, Progress())
    assert 50 < found.verdict.agreement == pytest.approx(export.check.agreement)
    assert found.verdict.agreement < 100


def test_vectors_for_padding_do_not_count(tmp_path):
    net, output = encoder(("ids", "mask"))
    source = net.save(tmp_path / "model.tflite", output)
    ids = np.random.default_rng(0).integers(64, size=(8, 8))
    mask = np.broadcast_to(np.arange(8) < 3, ids.shape).astype(int)
    found = []
    for padding in 0, 1:
        data = {"args_0": np.where(mask, ids, padding), "args_1": mask}
        session = Session(source, test_data=data)
        session.set(**ROUGH)
        found.append(session.evaluate())
    assert found[0].task == "embedding"
    assert found[0].agreement == pytest.approx(found[1].agreement, abs=1e-6)
    assert found[0].agreement < 99.9


def test_without_data_a_decoder_is_checked_with_its_real_cache(tmp_path):
    source = save_decoder(tmp_path / "model.tflite", prefills=(4, 8), mask_input=True)
    session = Session(source)
    session.set(mode="dynamic")
    check = session.export(tmp_path / "out.tflite").check
    assert "2 samples of noise" in check.message
    assert [len(each) for each in check.sqnr.values()] == [1, 1]
    assert all(20 < db < 80 for each in check.sqnr.values() for db in each.values())
