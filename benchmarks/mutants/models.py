"""Models with damaged bytes, and well-formed ones whose fields make no sense."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from benchmarks.mutants.noise import NAMES, NUMBERS, REALS, damaged_bytes, few
from quantlens._util.progress import Progress
from quantlens.formats import read_model
from quantlens.formats.decode import Decoder
from quantlens.formats.encode import encode
from quantlens.formats.layout import Field, Form
from quantlens.formats.schema import schema_for
from quantlens.graph import Array, ComputedConstant, Constant, FileConstant, Table
from quantlens.ops import OPERATORS

# Larger constants are weights, and smaller ones are mostly shapes and axes.
_STRUCTURE_BYTES = 64
# How often each table is changed, beside 1 for each other kind that the model has.
_WEIGHTS = {"Tensor": 10, "Operator": 10, "Options": 5, "Buffer": 4, "OperatorCode": 4}
_WEIGHTS |= {"QuantizationParameters": 3, "SubGraph": 2}


class ModelSeed:
    def __init__(self, path: Path) -> None:
        self.path, self.graph, self._content = path, read_model(path), path.read_bytes()
        beside = path.with_suffix(".npz"), path.with_name("calibration.npz")
        self.data = next((each for each in beside if each.exists()), None)
        self._schema = schema_for(self.graph.format)
        assert self.graph.source
        self._model = Decoder(self._schema, self._content, self.graph.source).model()
        self._tables: dict[str, list[Table]] = defaultdict(list)
        is_structure = np.ones(len(self._content), bool)
        for table in _walk(self._model):
            self._tables["Options" if "Options" in table.name else table.name].append(table)
            data = table.fields.get("data")
            if isinstance(data, FileConstant) and data.nbytes > _STRUCTURE_BYTES:
                is_structure[data.offset : data.offset + data.nbytes] = False
        self._places = np.flatnonzero(is_structure).tolist()
        # What it costs to try one of its mutants, roughly.
        self.cost = len(self.graph.tensors) + len(self._content) // 2000

    def with_bytes_changed(self, random: Random) -> bytes:
        return damaged_bytes(self._content, self._places, random)

    def with_fields_changed(self, random: Random) -> bytes:
        kinds, undo = list(self._tables), []
        for _ in few(random):
            (kind,) = random.choices(kinds, [_WEIGHTS.get(each, 1) for each in kinds])
            name, fields = random.choice(self._tables[kind])
            layout = self._schema.layout(name)
            # A union's type follows from its value.
            names = [key for key in layout if key.removesuffix("Type") not in {*layout} - {key}]
            if names:
                key = random.choice([*names, *[each for each in names if each in fields] * 5])
                undo.append((fields, dict(fields)))
                fields[key] = self._changed(layout[key], fields.get(key), random)
                if key == "builtinCode" or key == "deprecatedBuiltinCode":
                    code = self._schema.code("BuiltinOperator", self._any_kind(random))
                    fields |= {"builtinCode": code, "deprecatedBuiltinCode": min(code, 127)}
        content, _ = encode(self._schema, self._model, Progress())
        for fields, before in reversed(undo):
            fields.clear()
            fields.update(before)
        return bytes(content)

    def _any_kind(self, random: Random) -> str:
        known = self._schema.codes("BuiltinOperator")
        return random.choice([*known, *[kind for kind in OPERATORS if kind in known]])

    def _changed(self, field: Field, value: Any, random: Random) -> Any:
        if value is not None and random.random() < 0.1:
            return None
        match field.form:
            case Form.NUMBER:
                return self._number(_dtype(field), value or 0, random).item()
            case Form.STRING:
                other = random.choice(list(self.graph.tensors.values())).name
                return random.choice((*NAMES, other, other, b"\xff"))
            case Form.NUMBERS if isinstance(value, Constant):
                return ComputedConstant.holding(self._changed_data(value.read(), random))
            case Form.NUMBERS:
                numbers = [] if value is None else list(np.ravel(value))
                near = random.choice(numbers or [1])
                return _changed_list(numbers, self._number(_dtype(field), near, random), random)
            case Form.TABLES:
                tables = list(value or ())
                added = random.choice([*tables, Table(field.type, {})])
                return _changed_list(tables, added, random)
            case Form.TABLE:
                return self._made(field.type, random)
            case Form.UNION:
                return self._made(random.choice(list(self._schema.codes(field.type))[1:]), random)

    def _made(self, name: str, random: Random) -> Table:
        if self._tables.get(name) and random.random() < 0.5:
            return random.choice(self._tables[name])
        fields = self._schema.layout(name).items()
        plain = [
            (key, f) for key, f in fields if not key.endswith("Type") and random.random() < 0.6
        ]
        return Table(name, {key: self._changed(field, None, random) for key, field in plain})

    def _number(self, dtype: np.dtype[Any], near: float, random: Random) -> Array:
        if dtype.kind == "f":
            return np.array(random.choice((*REALS, random.gauss(0, 1), random.random())), dtype)
        near = int(near) % 2**32
        index = random.randrange(len(self.graph.tensors) + 1)
        choices = (near + 1, near - 1, index, index, -1, 0, random.randrange(24))
        return np.array(random.choice((*choices, random.choice(NUMBERS)))).astype(dtype)

    def _changed_data(self, data: Array, random: Random) -> Array:
        if len(data) < 4 or random.random() < 0.1:
            return np.resize(data, random.choice((1, len(data) // 2, len(data) + 1, len(data) * 2)))
        words = data[: len(data) // 4 * 4].view("<i4").copy()
        is_real = np.abs(words.astype(np.int64)).max() > 2**24
        place = slice(None) if random.random() < 0.3 else random.randrange(len(words))
        values = words.view("<f4") if is_real else words
        values[place] = self._number(values.dtype, words[0], random)
        return words


def _dtype(field: Field) -> np.dtype[Any]:
    return np.dtype(field.type.packer_type.format)


def _changed_list(items: list[Any], new: Any, random: Random) -> list[Any]:
    place, other = (random.randrange(len(items) or 1) for _ in range(2))
    match random.randrange(7) if items else 0:
        case 0:
            items.insert(random.choice((place, len(items))), new)
        case 1:
            del items[place]
        case 2:
            items[place], items[other] = items[other], items[place]
        case 3:
            del items[place:]
        case _:
            items[place] = new
    return items


def _walk(value: Any) -> Iterator[Table]:
    if isinstance(value, Table):
        yield value
        value = list(value.fields.values())
    for each in value if isinstance(value, list) else ():
        yield from _walk(each)
