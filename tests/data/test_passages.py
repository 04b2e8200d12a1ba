"""A decoder reads text as in use: prefill, then decode, with its own cache."""

import numpy as np
import pytest

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.calibrate.sensitivity.run import measure_sensitivity
from quantlens.data.preview import previews
from quantlens.formats import read_model
from quantlens.metrics import Runner
from quantlens.recipe import Settings
from quantlens.workspace import Workspace
from support import litert
from support.decoders import CACHE, save_decoder, save_plain
from support.quantizing import recipe_of
from support.samples import bound
from support.text import CLS, WORDS, save_text, save_tokenizer, sentences

IDS = np.random.default_rng(0).integers(len(WORDS), size=2000)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"mask_input": True, "prefill_logits": True, "transposed": True},
        {"prefills": (4, 20), "prefill_logits": True},
        {"prefills": (), "mask_input": True},
    ],
)
@pytest.mark.parametrize("tokens", [100, 2000])
def test_a_passage_gives_the_logits_of_the_whole_text_at_once(layout, tokens, tmp_path):
    path = save_decoder(tmp_path / "model.tflite", **layout)
    graph, plain = read_model(path), save_plain(tmp_path / "plain.tflite")
    samples = list(bound(IDS[:tokens], graph))[:8]
    assert {call.entry for each in samples for call in each.calls} == set(range(len(graph.entries)))
    with Runner(Progress()) as runner:
        results = list(runner.run(path, graph, "XNNPACK", samples, Settings()))
    for sample, (logits, *caches) in zip(samples, results, strict=True):
        prompt, ids = sample.tokens.prompt, sample.tokens.ids[0]
        whole = litert.run(plain, {"ids": [np.resize([*prompt, *ids], CACHE)]})[0][0]
        np.testing.assert_allclose(logits, whole[:, len(prompt) :][:, : len(ids)], atol=1e-3)
        np.testing.assert_array_equal(sample.tokens.following[0, :-1], ids[1:])
        assert not any(each.size for each in caches)


def test_passages_do_not_overlap_and_some_fill_the_cache(tmp_path):
    graph = read_model(save_decoder(tmp_path / "model.tflite"))
    dataset = bound(np.arange(64), graph), bound(IDS, graph)
    read = np.concatenate([[*each.tokens.prompt, *each.tokens.ids[0]] for each in dataset[0]])
    assert len(set(read)) == len(read) == 60
    assert max(each.tokens.prompt.size + each.tokens.ids.size for each in dataset[1]) == CACHE


def test_text_and_rows_of_ids(tmp_path):
    graph = read_model(save_decoder(tmp_path / "model.tflite"))
    text = save_text(tmp_path, ["the cat sat", *sentences(200)])
    dataset = bound(text, graph, data_tokenizer=save_tokenizer(tmp_path))
    assert len(dataset) >= 16 and dataset[0].name == f"{text}: line 1"
    assert all(each.tokens.prompt[0] == CLS for each in dataset)
    assert previews(dataset)[0].tiles[0].tokens[:4] == ("[CLS]", "the", "cat", "sat")
    rows = bound({"tokens": IDS.reshape(-1, 1, 20)}, graph)
    assert (len(rows), rows[1].tokens.following[0, -1]) == (100, IDS[39])


@pytest.mark.parametrize(
    ("ids", "message"), [([5, 6], "2 tokens, too few"), ([5, 6, 7, 64], "token id 64")]
)
def test_bad_ids(ids, message, tmp_path):
    with pytest.raises(InputError, match=message):
        bound(np.array(ids), read_model(save_decoder(tmp_path / "model.tflite")))


def test_a_model_measured_in_parts_has_the_same_ranges(tmp_path, monkeypatch):
    path, ranges = save_decoder(tmp_path / "model.tflite", prefill_logits=True), []
    for most in 1 << 28, 2000:
        monkeypatch.setattr("quantlens.calibrate.run._MOST_VALUES_KEPT", most)
        stats = Workspace(path, IDS[:40]).snapshot(recipe_of()).stats
        ranges.append([stats[id].range for id in sorted(stats)])
    np.testing.assert_allclose(*ranges, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("large_bytes", [0, 1 << 28])
def test_calibration_and_gradients_pass_through_the_cache(large_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("quantlens.graph.model._LARGE_BYTES", large_bytes)
    workspace = Workspace(save_decoder(tmp_path / "model.tflite"), IDS[:100])
    snapshot, names = workspace.snapshot(recipe_of()), workspace.source.names
    prefill, decode = workspace.source.entries
    written, read = prefill.outputs[0], decode.inputs[3]
    assert snapshot.stats[read].range.high >= snapshot.stats[written].range.high > 1

    known = workspace.bound(snapshot.recipe.settings).measurements
    objectives = known.objectives(workspace.source, Settings(), Progress())
    found = measure_sensitivity(workspace.source, objectives, known.samples, Settings(), Progress())
    assert found.tensors[names["k_result"][0]].channel_weights.sum() > 0
