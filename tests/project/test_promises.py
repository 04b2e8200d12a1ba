"""What docs/python.md says that later versions keep. Only ever add to fixtures/promised.txt."""

import dataclasses
import inspect
import json
import pkgutil
import re
import typing
from importlib import import_module
from pathlib import Path

import click
import numpy as np
from click.testing import CliRunner

import quantlens
from quantlens import reasons
from quantlens.cli import commands
from quantlens.plan import Status
from quantlens.recipe import SETTINGS
from quantlens.recipe.rule import RULE_KEYS
from quantlens_gui import launch  # noqa: F401  It adds the window's command.
from support.models import Net

TESTS = Path(__file__).parents[1]
# The keys of these objects are the model's own names, or whatever was counted.
OPEN_ENDED = ("sqnr", "layers", "inputs", "outputs")


def promised(kind):
    lines = (TESTS / "fixtures" / "promised.txt").read_text(encoding="utf-8").splitlines()
    found = {line.removeprefix(f"{kind} ") for line in lines if line.startswith(f"{kind} ")}
    assert found
    return found


def members(cls):
    fields = (
        [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    return [name for name in {*fields, *vars(cls)} if not name.startswith("_")]


def arguments(name, function):
    for position, each in enumerate(list(inspect.signature(function).parameters.values())[1:], 1):
        place = f" at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({each.replace(annotation=each.empty)}){place}"


def python():
    yield from arguments("Session", quantlens.Session.__init__)
    for name in quantlens.__all__:
        cls = getattr(quantlens, name)
        yield name + "".join(
            f" is {b.__name__}" for b in cls.__bases__ if b in (ValueError, RuntimeError)
        )
        for member in members(cls):
            is_method = inspect.isfunction(function := vars(cls).get(member))
            yield f"{name}.{member}" + "()" * is_method
            yield from arguments(f"{name}.{member}", function) if is_method else ()


def command():
    for name, each in commands.commands.items():
        options = [param for param in each.params if isinstance(param, click.Option)]
        for option in options:
            form = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
            yield from (f"{name} {flag}{form}" for flag in option.opts)


def recipe():
    for key, setting in SETTINGS.items():
        yield f"{key} defaults to {setting.kind.text(setting.default)}"
        yield from (f"{key}={setting.kind.text(v)}" for v in getattr(setting.kind, "options", ()))
    yield from (f"rule.{key}" for key in RULE_KEYS)


def code():
    yield from (f"status {status}" for status in Status)
    for module in pkgutil.iter_modules(reasons.__path__):
        values = vars(import_module(f"{reasons.__name__}.{module.name}")).values()
        yield from (each.code for each in values if isinstance(each, reasons.Cause))


def keys(path, value):
    """Each key's path, alone and with the kind of its value. A null says nothing about that."""
    yield path
    if isinstance(value, list):
        yield f"{path}: list"
        for each in value:
            yield from keys(f"{path}[]", each)
    elif isinstance(value, dict):
        yield f"{path}: object"
        is_open = path.endswith(OPEN_ENDED) or path.count("causes[]") > 1
        for key, each in () if is_open else value.items():
            yield from keys(f"{path}.{key}", each)
    elif value is not None:
        yield f"{path}: {({str: 'text', bool: 'boolean'}).get(type(value), 'number')}"


def output():
    """Run in an empty folder."""
    net = Net()
    scores = net.dense(net.input((1, 16), "x"), 4)
    signs = net.add("GREATER", [scores, net.constant(0.0)], dtype="bool")
    net.save(Path("m.tflite"), scores, signs)
    np.savez("d.npz", **net.samples(16), y=np.arange(16) % 4)
    Path("a.toml").write_text("fuse_lstm = false")
    Path("b.toml").write_text("per_channel = false")
    for line in (
        "inspect --example",
        "calibrate --example -o s.stats",
        "explain --example signal --stats s.stats",
        "quantize --example --stats s.stats -o q.tflite --set input_type=int8 --report r.json",
        "inspect q.tflite",
        "ranges --example --stats s.stats -o ranges.json",
        "diff --example a.toml b.toml --stats s.stats",
        "evaluate m.tflite --data d.npz",
        "profile --example --stats s.stats --set target=tflm",
        "tune m.tflite --data d.npz --max-drop 100 -o t.toml",
        "quantize --example --stats s.stats --set target=tflm -o q.h --no-check",
        "quantize m.tflite --set mode=dynamic -o q.tflite --no-check --report r.csv",
    ):
        result = CliRunner().invoke(commands, [*line.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        yield from keys(line.split()[0], json.loads(result.stdout))
    yield from keys("report", json.loads(Path("r.json").read_text(encoding="utf-8")))
    header = Path("r.csv").read_text(encoding="utf-8-sig").splitlines()[0]
    yield from (f"csv {at} {name}" for at, name in enumerate(header.split(","), 1))


def test_python_has_the_promised_names_and_no_others():
    assert set(python()) == promised("python")
    assert set(dir(quantlens)) == set(quantlens.__all__)


def test_every_public_name_is_documented():
    page = (TESTS.parent / "docs" / "python.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    for name in quantlens.__all__:
        assert {name, *members(getattr(quantlens, name))} <= documented


def test_no_public_name_gives_or_takes_a_private_type():
    def classes(hint):
        if not isinstance(hint, list) and hint is not ...:  # A function's arguments.
            yield typing.get_origin(hint) or hint
        for each in hint if isinstance(hint, list) else typing.get_args(hint):
            yield from classes(each)

    public = [getattr(quantlens, name) for name in quantlens.__all__]
    typed = [*public, quantlens.Session.__init__]
    typed += [vars(cls).get(name) for cls in public for name in members(cls)]
    for each in filter(None, typed):
        hints = typing.get_type_hints(getattr(each, "fget", each)).values()
        own = {c for hint in hints for c in classes(hint) if c.__module__.startswith("quantlens")}
        assert own <= set(public), each


def test_the_commands_keep_their_flags():
    assert not promised("command") - set(command())


def test_recipes_keep_their_keys_values_and_defaults():
    assert not promised("recipe") - set(recipe())


def test_reasons_keep_their_codes():
    assert not promised("code") - set(code())


def test_json_and_csv_keep_their_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not promised("output") - set(output())
