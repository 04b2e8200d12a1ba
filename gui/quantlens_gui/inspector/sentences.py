"""Reasons as rich text, in which every tensor, operator, setting and rule is a link."""

from collections.abc import Iterable

from quantlens._util import text
from quantlens.explain import Part, Step
from quantlens_gui.state.outline import abbreviate
from quantlens_gui.state.view import View
from quantlens_gui.widgets import markup

_LONGEST_NAME = 40


def link_to(view: View, key: str) -> str:
    return markup.link(markup.shortened(view.label(key), _LONGEST_NAME), key)


def links_to(view: View, keys: Iterable[str], most: int = 3) -> str:
    links = (link_to(view, key) if at < most else "" for at, key in enumerate(keys))
    return text.listing(links, most=most)  # The rest are only counted.


def sentence(view: View, step: Step) -> str:
    return "".join(_part(view, part) for part in step.parts)


def _part(view: View, part: Part) -> str:
    if part.kind in ("tensor", "operator"):
        return link_to(view, part.target)
    if part.kind == "rule":
        return markup.link(f"#{part.text}", f"rule {part.target}")
    if part.kind:
        return markup.link(part.text, f"{part.kind} {part.target}")
    return markup.plain(abbreviate(part.text))
