"""Statistics files with damaged bytes, and well-formed archives with wrong contents."""

import copy
import io
import json
import zipfile
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from benchmarks.mutants.noise import NAMES, NUMBERS, REALS, damaged_bytes, few
from quantlens.graph import Array

_VALUES = (*NUMBERS, *REALS, *NAMES, 2**70, None, True, [], [[]], [1], {}, {"a": 1})


def with_bytes_changed(seed: Path, random: Random) -> bytes:
    content = seed.read_bytes()
    if random.random() < 0.5:
        return damaged_bytes(content, range(len(content)), random)
    # Inside a member, where the archive's checksums would hide it from the reader.
    with zipfile.ZipFile(seed) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice(list(members))
    members[name] = damaged_bytes(members[name], range(len(members[name])), random)
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return result.getvalue()


def with_fields_changed(seed: Path, random: Random) -> bytes:
    with np.load(seed) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item())
    for _ in few(random):
        if random.random() < 0.3:
            _change_header(header, random)
        else:
            name = random.choice(list(arrays))
            arrays[name] = _changed_array(arrays[name], random)
    np.savez(result := io.BytesIO(), header=np.bytes_(json.dumps(header)), **arrays)
    return result.getvalue()


def _change_header(header: dict[str, Any], random: Random) -> None:
    key = random.choice(list(header))
    items = header[key]
    if isinstance(items, list) and items and random.random() < 0.8:
        ids = [f"0:{index}" for index in range(20)]
        items[random.randrange(len(items))] = random.choice((*ids, random.choice(_VALUES)))
        if random.random() < 0.3:
            random.shuffle(items)
    else:
        header[key] = copy.deepcopy(random.choice(_VALUES))


def _changed_array(array: Array, random: Random) -> Array:
    if not array.size or random.random() < 0.15:
        flat = array.reshape(-1)
        others = (
            flat[1:],
            flat[::-1],
            flat[np.newaxis],
            flat.astype(">f4"),
            np.zeros((), array.dtype),
        )
        return random.choice(others)
    flat = array.reshape(-1).copy()
    place = slice(None) if random.random() < 0.2 else random.randrange(len(flat))
    values = (
        (*REALS, 1e308, -1e308) if flat.dtype.kind == "f" else (*NUMBERS, 2**45, 0x7F80, 0xFFC0)
    )
    flat[place] = np.array(random.choice(values)).astype(flat.dtype)
    return flat
