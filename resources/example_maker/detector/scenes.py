"""Labelled pictures of small parts on a scratched mat, as a camera above a belt would take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from example_maker.signals import Floats

CLASSES = ("washer", "nut", "bolt")
SIDE = 128

# Steel, brass and copper.
_METALS = np.array([[205, 212, 222], [222, 178, 84], [190, 130, 105]], np.float32)
_MATS = np.array([[38, 84, 74], [40, 62, 104], [58, 60, 68]], np.float32)
_Y, _X = np.indices((SIDE, SIDE), np.float32) + 0.5


class Scene(NamedTuple):
    pixels: NDArray[np.uint8]
    parts: Floats  # A row for each: its class, then its centre and its size in pixels.


def photograph(random: np.random.Generator) -> Scene:
    picture, parts = _mat(random), []
    taken: list[tuple[Floats, float]] = []
    for _ in range(random.integers(3, 8)):
        kind = int(random.integers(len(CLASSES)))
        radius = random.uniform(15, 24) if CLASSES[kind] == "bolt" else random.uniform(10, 19)
        centre = random.uniform(radius + 1, SIDE - radius - 1, 2)
        if all(np.linalg.norm(centre - other) > radius + reach for other, reach in taken):
            taken.append((centre, radius))
            parts.append([kind, *_draw(picture, kind, centre, radius, random)])
    slope = random.uniform(-0.3, 0.3, 2) / SIDE
    light = random.uniform(0.7, 1.1) + slope[0] * (_X - SIDE / 2) + slope[1] * (_Y - SIDE / 2)
    picture = picture * light[..., None] + 2 * random.standard_normal((SIDE, SIDE, 1), np.float32)
    return Scene(picture.clip(0, 255).astype(np.uint8), np.array(parts))


def _mat(random: np.random.Generator) -> Floats:
    shade = np.ones((SIDE, SIDE), np.float32)
    for angle, offset, depth in random.uniform([0, -60, 0.1], [np.pi, 60, 0.6], (3, 3)).tolist():
        across, _ = _turned(_X - SIDE / 2, _Y - SIDE / 2, angle)
        shade += depth * _cover(np.abs(across - offset) - 0.4)
    return np.asarray(shade[..., None] * _MATS[random.integers(len(_MATS))])


def _draw(
    picture: Floats, kind: int, centre: Floats, radius: float, random: np.random.Generator
) -> list[float]:
    """Returns the centre and the size of its box."""
    left, top = (centre - radius - 1).astype(int)
    window = np.s_[top : top + int(2 * radius) + 4, left : left + int(2 * radius) + 4]
    x, y = _X[window] - centre[0], _Y[window] - centre[1]
    distance = _outline(CLASSES[kind], *_turned(x, y, random.uniform(0, 2 * np.pi)), radius)
    bevel = 0.7 + 0.1 * np.clip(-distance, 0, 3) - 0.1 * (x + y) / radius
    metal = bevel[..., None] * (_METALS[kind] + random.normal(0, 8, 3))
    picture[window] += _cover(distance)[..., None] * (metal - picture[window])
    xs, ys = _X[window][distance < 0], _Y[window][distance < 0]
    middle = [(each.min() + each.max()) / 2 for each in (xs, ys)]
    return [*middle, np.ptp(xs) + 1, np.ptp(ys) + 1]


def _outline(name: str, x: Floats, y: Floats, radius: float) -> Floats:
    """About how far each point lies outside the part."""
    hole = 0.45 * radius - np.hypot(x, y)
    if name == "washer":
        return np.asarray(np.maximum(np.hypot(x, y) - radius, hole))
    if name == "nut":
        flats = np.maximum(np.abs(x), 0.5 * np.abs(x) + 0.866 * np.abs(y))
        return np.asarray(np.maximum(flats - 0.866 * radius, hole))
    head = np.maximum(np.abs(x + 0.7 * radius) - 0.18 * radius, np.abs(y) - 0.45 * radius)
    shank = np.maximum(np.abs(x) - 0.88 * radius, np.abs(y) - 0.23 * radius + 0.7 * np.sin(1.6 * x))
    return np.asarray(np.minimum(head, shank))


def _turned(x: Floats, y: Floats, angle: float) -> tuple[Floats, Floats]:
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * x + sine * y, cosine * y - sine * x


def _cover(distance: Floats) -> Floats:
    """The share of each pixel that lies inside an outline."""
    return np.asarray(np.clip(0.5 - distance, 0, 1))
