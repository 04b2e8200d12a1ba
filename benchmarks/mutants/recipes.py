"""Recipes that use every key: sound ones, and ones with wrong values or damaged text."""

from random import Random
from typing import Any

import tomli_w

from benchmarks.mutants.noise import NAMES, NUMBERS, REALS, damaged_bytes, few
from quantlens.graph import Graph
from quantlens.recipe import SETTINGS, Recipe
from quantlens.recipe.kinds import Choice, Flag, Kind
from quantlens.recipe.rule import RULE_KEYS

_KINDS = {key: setting.kind for key, setting in SETTINGS.items()}
_PLANNING = {key: kind for key, kind in _KINDS.items() if SETTINGS[key].group != "data"}
_MODES = ("int8",) * 4 + ("dynamic",) * 2 + ("weight_only", "float16", "uint8", "int16x8", "float")
_PIECES = (
    *("[", "]", "[[rule]]\n", "[rule]\n", "[data]\n", "{", '"', "'''", "=", ".", ",", "\r", "\n"),
    *("\ufeff", "\\ud800", "\\u0000", "9" * 5000, "[" * 3000, "{a=" * 3000, "a." * 3000, "e999"),
    *("1979-05-27T07:32:00Z", "07:32:00", "0x7f", "²", "-"),
)


def sound_recipe(random: Random) -> Recipe:
    """Ranges have a default, so that a model is quantized without being run."""
    settings = {"mode": random.choice(_MODES), "default_range": (-6, 6), "min_elements": 0}
    settings["range_method"] = random.choice(_options(_KINDS["range_method"]))
    for key in random.sample(list(_PLANNING), random.randrange(4)):
        if options := _options(_PLANNING[key]):
            settings[key] = random.choice(options)
    return Recipe().with_settings(settings)


def with_values_changed(graph: Graph, random: Random) -> bytes:
    recipe = _recipe(graph, random)
    for _ in few(random):
        table = random.choice([recipe, *recipe["rule"]])
        kinds = _KINDS if table is recipe else RULE_KEYS
        key = random.choice([key for key in (*table, *kinds, "data", "Mode") if key != "rule"])
        values = [_any_value(graph, random) for _ in range(random.choice((1, 40, 40)))]
        # Odd values that are accepted go on to the planner.
        accepted = (value for value in values if key in kinds and _accepts(kinds[key], value))
        table[key] = next(accepted, values[0])
    if random.random() < 0.02:
        recipe["rule"] = _any_value(graph, random)
    return _toml(recipe)


def with_text_changed(graph: Graph, random: Random) -> bytes:
    content = _toml(_recipe(graph, random))
    if random.random() < 0.5:
        return damaged_bytes(content, range(len(content)), random)
    values = [place + 2 for place, byte in enumerate(content) if byte == ord("=")]
    place = random.choice((random.choice(values), random.randrange(len(content))))
    piece = random.choice(_PIECES).encode()
    return content[:place] + piece + content[place + random.choice((0, 0, 1, 5)) :]


def _accepts(kind: Kind, value: Any) -> bool:
    try:
        kind.parse(value)
    except ValueError:
        return False
    return True


def _toml(recipe: dict[str, Any]) -> bytes:
    return tomli_w.dumps(recipe).encode()


def _options(kind: Kind) -> tuple[Any, ...]:
    return kind.options if isinstance(kind, Choice) else (True, False) * isinstance(kind, Flag)


def _recipe(graph: Graph, random: Random) -> dict[str, Any]:
    rules = []
    for _ in range(random.randrange(4)):
        rule = random.choice(({"op": _kind(graph, random)}, {"tensor": _name(graph, random)}))
        key = random.choice([key for key, kind in RULE_KEYS.items() if _options(kind)])
        rule |= {key: random.choice(_options(RULE_KEYS[key]))}
        rules.append(rule | random.choice(({"mode": random.choice(_MODES)}, {"range": [-1, 2.5]})))
    return {"format": 1, "mode": random.choice(_MODES), "default_range": [-6, 6], "rule": rules}


def _kind(graph: Graph, random: Random) -> str:
    return random.choice([operator.kind for operator in graph.operators.values()] or ["ADD"])


def _name(graph: Graph, random: Random) -> str:
    tensor = random.choice(list(graph.tensors.values()))
    return random.choice((tensor.name or "*", tensor.id, "*"))


def _any_value(graph: Graph, random: Random, depth: int = 0) -> Any:
    match random.randrange(4 if depth > 1 else 8):
        case 0:
            return random.choice((*NUMBERS, 2**70, True, False))
        case 1:
            return random.choice((*REALS, 1e308, 5e-324, 50.0, 100.0))
        case 2:
            return random.choice((*NAMES, "auto", "none", "1,2", _name(graph, random)))
        case 3:
            return random.choice([each for kind in _KINDS.values() for each in _options(kind)])
        case 4:
            return [_any_value(graph, random, depth + 1) for _ in range(random.randrange(4))]
        case 5:
            key = random.choice((_name(graph, random), "mean", "std", "feedback"))
            return {key: _any_value(graph, random, depth + 1)}
        case _:
            return sorted(random.sample((*REALS[:-3], 1.0, 1.0000001, 1e-300), 2))
