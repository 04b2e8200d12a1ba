"""Refreshes the tables that the docs take from the code: python docs/make_tables.py"""

import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

from quantlens import reasons
from quantlens.ops import HYBRID, OPERATORS, Kernel, OpSpec
from quantlens.reasons import Cause
from quantlens.recipe import INTEGER_MODES, SETTINGS
from quantlens.recipe.kinds import Choice
from quantlens.recipe.settings import MODES

_MARKED = re.compile(r"(<!-- make_tables.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines
    )


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _settings() -> str:
    rows = []
    for key, setting in SETTINGS.items():
        kind = setting.kind
        others = kind.options if isinstance(kind, Choice) else ()
        values = dict.fromkeys(map(kind.text, (setting.default, *others)))
        modes = "all" if setting.modes == MODES else ", ".join(setting.modes)
        rows.append([f"`{key}`", _code(values), modes, "yes" * setting.per_operator, setting.help])
    return _table(["Key", "Default, and other choices", "Modes", "In a rule", "Meaning"], rows)


def _kernel(kernel: Kernel | None) -> str:
    if kernel is None:
        return "–"
    forms = {"per channel": kernel.per_channel, "4 bits": kernel.int4, "blocks": kernel.blockwise}
    return ", ".join([f"v{kernel.version}", *(name for name, has in forms.items() if has)])


def _scale_rule(spec: OpSpec) -> str:
    if (kernel := spec.kernels.get("int8")) is None:
        return "float"
    if kernel.output:
        return f"fixed: 1/{1 / kernel.output.largest_scale:g}, {kernel.output.zero_point[0]}"
    if spec.takes_any_type:
        return "as written"
    return "same" if spec.same_scale else "own"


def _operators() -> str:
    kernels = [*INTEGER_MODES.values(), HYBRID]
    rows = (
        [f"`{kind}`", *(_kernel(spec.kernels.get(name)) for name in kernels), _scale_rule(spec)]
        for kind, spec in sorted(OPERATORS.items())
    )
    return _table(["Operator", *INTEGER_MODES, "dynamic", "Scale"], rows)


def _reason_sections() -> Iterator[str]:
    for name in sorted(each.name for each in pkgutil.iter_modules(reasons.__path__)):
        module = import_module(f"{reasons.__name__}.{name}")
        rows = [
            [f"`{cause.code}`", _prose(cause.template), _prose(cause.remedy)]
            for cause in vars(module).values()
            if isinstance(cause, Cause)
        ]
        if rows:
            heading = str(module.__doc__).splitlines()[0].rstrip(".")
            yield f"## {heading}\n\n" + _table(["Code", "Message", "What changes it"], rows)


def _prose(template: str) -> str:
    """With each fact's name in italics."""
    return re.sub(r"\{(\w+)[^}]*\}", lambda fact: f"*{fact[1].replace('_', ' ')}*", template)


def refreshed(page: str) -> str:
    tables = {
        "settings": _settings,
        "operators": _operators,
        "reasons": lambda: "\n".join(_reason_sections()),
    }
    return _MARKED.sub(lambda found: f"{found[1]}\n{tables[found[2]]()}\n{found[3]}", page)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        before = path.read_text(encoding="utf-8")
        if (after := refreshed(before)) != before:
            path.write_text(after, encoding="utf-8")
