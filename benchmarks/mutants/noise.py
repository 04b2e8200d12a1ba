"""Damage that knows nothing of a format."""

import struct
from collections.abc import Sequence
from random import Random

NUMBERS = (0, 1, -1, 2, 3, 4, 5, 8, 127, 128, 255, 1000, 2**15, 2**16, 2**24, 2**31 - 1, -(2**31))
REALS = (0.0, -0.0, -1.0, 1e-45, 1e-30, 1e30, 3.4e38, -3.4e38, *map(float, ("nan", "inf", "-inf")))
NAMES = ("", "0:1", "../up", "/root", "[*", "<b>", "=1+1", "a\0b", "\x1b[2J", "größe", "x" * 5000)

_WORD = struct.Struct("<i")


def few(random: Random) -> range:
    """One change finds most faults; some need a second."""
    return range(random.choice((1, 1, 1, 2, 2, 3, 6)))


def damaged_bytes(content: bytes, places: Sequence[int], random: Random) -> bytes:
    """`places` are the positions that are worth changing."""
    result = bytearray(content + bytes(_WORD.size))
    for _ in few(random):
        place = random.choice(places)
        word, other = place - place % _WORD.size, random.choice(places) // _WORD.size * _WORD.size
        match random.randrange(5):
            case 0:
                result[place] ^= 1 << random.randrange(8)
            case 1:
                result[place] = random.randrange(256)
            case 2:
                result[place] = (result[place] + random.choice((-4, -1, 1, 4))) % 256
            case 3:
                _WORD.pack_into(result, word, random.choice(NUMBERS))
            case 4:
                result[word : word + _WORD.size] = result[other : other + _WORD.size]
    return bytes(result[: random.choice(places) if random.random() < 0.03 else len(content)])
