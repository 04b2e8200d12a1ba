"""Recordings are mixed, resampled and framed to an input that takes a waveform."""

import numpy as np
import pytest
import soundfile
from PIL import Image

from quantlens._util.errors import InputError
from support.models import Net
from support.samples import bound, described, labels_of, metadata, model, values_of


def tone(rate, seconds=1.0, pitch=443):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(round(rate * seconds)) / rate)


def saved(path, sound, rate=16000, subtype=None):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, sound, rate, subtype)
    return path


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a.wav", "PCM_U8", 8000),
        ("a.WAV", "PCM_16", 16000),
        ("a.wav", "PCM_32", 22051),
        ("ä b.wav", "FLOAT", 48000),
        ("a.flac", "PCM_24", 44100),
    ],
)
def test_frames_join_up_to_the_sound_at_the_model_s_rate(tmp_path, name, subtype, rate):
    path = saved(tmp_path / name, tone(rate, 2), rate, subtype)
    samples = bound(path, model(x=(1, 3200)), data_sample_rate=16000)
    error = values_of(samples).ravel() - tone(16000, 2)
    assert np.abs(error[200:-200]).max() < (0.02 if subtype == "PCM_U8" else 1e-4)
    assert (samples[3].file, samples[3].name, samples.warnings) == (path, f"{path} at 0.60 s", ())


def test_what_the_lower_rate_cannot_hold_is_filtered_out(tmp_path):
    path = saved(tmp_path / "a.wav", tone(48000, pitch=12000), 48000)
    assert np.abs(bound(path, model(x=(4000,)), data_sample_rate=16000)[1].inputs[0]).max() < 1e-3


def test_each_frame_has_the_class_of_its_folder(tmp_path):
    for name, length in ("0/a.wav", 300), ("1/b.flac", 2600), ("2/c.wav", 1400):
        saved(tmp_path / name, tone(16000)[:length])
    Image.new("L", (8, 8)).save(tmp_path / "cover.jpg")
    samples = bound(tmp_path, model(x=(1, 1000, 1)))
    assert labels_of(samples) == [0, 1, 1, 1, 2]
    assert samples[0].inputs[0][0, 299] and not samples[0].inputs[0][0, 300:].any()


@pytest.mark.parametrize(
    ("shape", "channels", "wanted"),
    [
        ((1, 100), None, np.full((1, 100), 0.125)),
        ((100, 1), None, np.full((100, 1), 0.125)),
        ((4, 100), None, np.full((4, 100), 0.125)),
        ((1, 100, 2), None, np.tile([0.5, -0.25], (1, 100, 1))),
        ((1, 2, 100), None, np.tile([[0.5], [-0.25]], (1, 1, 100))),
        ((1, 200), 2, np.tile([0.5, -0.25], (1, 100))),
        ((1, 100, "int16"), None, np.full((1, 100), 4096, np.int16)),
        ((1, 100, "uint8"), None, np.full((1, 100), 144, np.uint8)),
    ],
)
def test_stereo_fills_the_input(tmp_path, shape, channels, wanted):
    graph = model(x=(shape[:-1], shape[-1]) if isinstance(shape[-1], str) else shape)
    if channels:
        graph = described(metadata(audio=(16000, channels)), graph)
    path = saved(tmp_path / "a.wav", np.tile([0.5, -0.25], (400, 1)))
    np.testing.assert_array_equal(bound(path, graph)[0].inputs[0], wanted)


def test_the_rate_is_the_metadata_s_or_is_said_to_be_assumed(tmp_path):
    path, graph = saved(tmp_path / "a.wav", tone(8000), 8000), model(x=(1, 1000))
    assumed = bound(path, graph)
    assert len(assumed) == 8 and "assumed to take a waveform at 8,000 Hz" in assumed.warnings[0]
    graph = described(metadata(std=[255], audio=(16000, 1)), graph)
    overruled = bound(path, graph, data_sample_rate=22050)
    assert len(overruled) == 16 and "metadata says 16,000 Hz" in overruled.warnings[0]
    with pytest.raises(InputError, match="a rate in Hz"):
        bound(path, graph, data_sample_rate=16)


def test_a_free_length_takes_a_long_recording_in_equal_parts(tmp_path):
    samples = bound(saved(tmp_path / "a.wav", tone(1000, 21), 1000), model(x=(1, -1)))
    assert [each.inputs[0].shape for each in samples] == [(1, 7000)] * 3


@pytest.mark.parametrize("shape", [(1, 49, 10, 1), (1, 1, 257), (1, 13), (1, 96, 96, 3), "flat"])
def test_an_input_that_takes_features_is_refused(tmp_path, shape):
    net = Net()
    if shape == "flat":
        graph = net.graph(net.conv(net.reshape(net.input((1, 1960), "x"), (1, 49, 40, 1)), 2))
    else:
        graph = model(x=shape)
    with pytest.raises(InputError, match=r"a\.wav is a recording.*spectrogram or MFCCs"):
        bound(saved(tmp_path / "a.wav", tone(16000)), graph)


def test_a_recording_that_cannot_be_used_is_named(tmp_path):
    flac = saved(tmp_path / "cut.flac", tone(16000))
    flac.write_bytes(flac.read_bytes()[:3000])
    (tmp_path / "text.wav").write_text("no sound")
    saved(tmp_path / "lossy.ogg", tone(16000))
    saved(tmp_path / "empty.wav", np.zeros(0))
    saved(tmp_path / "three.wav", np.zeros((100, 3)))
    saved(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            list(bound(path, model(x=(1, 1000, 2))))
