"""Recordings, cut into frames that each fill a model's input."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.storage import opening
from quantlens.data.waveform import Waveform, waveform
from quantlens.formats.metadata import audio_properties
from quantlens.graph import Array, Graph, Tensor
from quantlens.recipe import Settings

# Lossy files are refused by name, since passing over a folder's recordings in silence is worse.
AUDIO_ENDINGS = {".flac", ".wav", ".m4a", ".mp3", ".ogg", ".opus"}
_INEXACT_SEEKING = ("MPEG", "VORBIS", "OPUS")  # A frame from the middle would come out wrong.
_MOST_FREE_SECONDS = 10
_MARGIN_SECONDS = 0.1  # Read on each side of a frame, so that the resampler's filter has settled.
_UNKNOWN_LENGTH = 1 << 62  # libsndfile gives more than this for a stream that was never finished.


class Recording(NamedTuple):
    path: Path
    rate: int
    length: int


@dataclass(frozen=True, eq=False)
class Frames:
    """A column of frames. Each is read alone, so a recording may be larger than memory."""

    recordings: Sequence[Recording]
    input: Tensor
    layout: Waveform
    rate: int

    @cached_property
    def counts(self) -> Array:
        """Of each recording. A rest of under half a frame would be mostly padding, and has none."""
        lengths = np.array(list(map(self._resampled_length, self.recordings)))
        if self.layout.length < 0:
            return np.asarray(np.ceil(lengths / (_MOST_FREE_SECONDS * self.rate)), int)
        return np.asarray(np.maximum(lengths / self.layout.length + 0.5, 1), int)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> Array:
        recording, start, length = self._locate(index)
        sound = self._mixed(_excerpt(recording, self.rate, start, length), recording.path)
        sound = np.pad(sound, [(0, length - len(sound)), (0, 0)])
        sound = (sound.T if self.layout.has_channels_first else sound).reshape(self.layout.shape)
        if "int" not in self.input.dtype or self.input.is_quantized or np.isnan(sound).any():
            return sound
        limits = np.iinfo(self.input.dtype)
        half = 2.0 ** (limits.bits - 1)
        pcm = np.round(sound.astype(float) * half) + (half if limits.min == 0 else 0)
        return np.asarray(np.clip(pcm, limits.min, limits.max), limits.dtype)

    def file(self, index: int) -> Path:
        return self._locate(index)[0].path

    def name(self, index: int) -> str:
        recording, start, _ = self._locate(index)
        return f"{recording.path} at {start / self.rate:.2f} s" if start else str(recording.path)

    @cached_property
    def _starts(self) -> Array:
        return np.append(0, self.counts.cumsum())

    def _resampled_length(self, recording: Recording) -> int:
        return math.ceil(recording.length * self.rate / recording.rate)

    def _locate(self, index: int) -> tuple[Recording, int, int]:
        """A frame's recording, start and length, at the model's rate."""
        at = int(self._starts.searchsorted(index, "right")) - 1
        recording, length = self.recordings[at], self.layout.length
        if length < 0:
            length = self._resampled_length(recording) // int(self.counts[at])
        return recording, int(index - self._starts[at]) * length, length

    def _mixed(self, sound: Array, path: Path) -> Array:
        given, wanted = sound.shape[1], self.layout.channels
        if given == wanted:
            return sound
        if 1 not in (given, wanted):
            raise InputError(
                f"{path} has {given} channels, but the input {self.input.name!r} takes {wanted}. "
                f"Save it with 1 or {wanted}."
            )
        return np.asarray(sound.mean(1, keepdims=True).repeat(wanted, 1))


def read_recording(path: Path) -> Recording:
    """It reads only the header."""
    with _opened(path) as file:
        if not 0 < file.frames < _UNKNOWN_LENGTH:
            cause = "does not state its length" if file.frames else "holds no sound"
            raise InputError(f"The recording {path} {cause}. Remove it, or save it again.")
        return Recording(path, file.samplerate, file.frames)


def framed(
    recordings: Sequence[Recording], input: Tensor, graph: Graph, settings: Settings
) -> tuple[Frames, list[str]]:
    """The frames for this input, and warnings about their rate."""
    stated_rate, stated_channels = audio_properties(graph, input.id) or (0, None)
    if not (layout := waveform(input, graph, stated_channels)):
        raise InputError(
            f"{recordings[0].path} is a recording, but the input {input.name!r} "
            f"({text.shape(input.free_shape)}) does not look like a waveform. If the model takes a "
            "spectrogram or MFCCs, compute them as in training and give them in an .npz file."
        )
    own_rates = Counter(each.rate for each in recordings)
    rate = stated_rate or settings.data_sample_rate or own_rates.most_common(1)[0][0]
    warnings = []
    if not stated_rate and not settings.data_sample_rate:
        warnings.append(
            f"The model states no sample rate, so it is assumed to take a waveform at {rate:,} Hz, "
            f"the rate of {'the' if len(own_rates) == 1 else 'most'} recordings. Set "
            "data.sample_rate to the rate that it was trained on."
        )
    elif settings.data_sample_rate not in (0, rate):
        warnings.append(f"data.sample_rate is not used: the model's metadata says {rate:,} Hz.")
    return Frames(recordings, input, layout, rate), warnings


def _excerpt(recording: Recording, rate: int, start: int, length: int) -> Array:
    """Time × channels, as if the whole recording had been resampled. It may end early."""
    import soxr

    # Reading starts at an instant that has a sample at both rates.
    ticks = math.gcd(rate, recording.rate)
    first = max(math.floor((start / rate - _MARGIN_SECONDS) * ticks), 0)
    skipped = start - first * rate // ticks
    with _opened(recording.path) as file:
        if (file.samplerate, file.frames) != (recording.rate, recording.length):
            raise InputError(f"{recording.path} has changed since it was opened. Open it again.")
        file.seek(first * recording.rate // ticks)
        count = math.ceil(((skipped + length) / rate + _MARGIN_SECONDS) * recording.rate)
        sound = file.read(count, "float32", always_2d=True)
    if rate != recording.rate:
        sound = soxr.resample(sound, recording.rate, rate)
    return np.asarray(sound[skipped : skipped + length])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile

    try:
        with opening(path), path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if file.subtype.startswith(_INEXACT_SEEKING):
                raise soundfile.SoundFileError
            yield file
    except soundfile.SoundFileError as error:
        raise InputError(
            f"Cannot read the recording {path}: it is damaged, or in a format that cannot be read. "
            "Remove it, or save it as WAV or FLAC."
        ) from error
