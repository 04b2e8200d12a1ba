"""Reasons as rich text, in which every tensor, operator, setting and rule is a link."""

import re
from collections.abc import Callable, Iterable

from quantlens import text
from quantlens.reasons import Reason
from quantlens_gui.kit import markup
from quantlens_gui.state.view import View

_LONGEST_NAME = 44
_MARK = "\0"  # Stands around an id while the engine writes the sentence.


def link_to(view: View, key: str) -> str:
    return markup.link(markup.shortened(view.label(key), _LONGEST_NAME), key)


def links_to(view: View, keys: Iterable[str], most: int = 3) -> str:
    return text.listing((link_to(view, key) for key in keys), most=most)


def message(view: View, reason: Reason) -> str:
    return _linked(view, reason, reason.message)


def remedy(view: View, reason: Reason) -> str:
    return _linked(view, reason, reason.remedy)


def _linked(view: View, reason: Reason, render: Callable[[Callable[[str], str]], str]) -> str:
    links = {f"{_MARK}{id}{_MARK}": link_to(view, id) for id in reason.caused_by}
    for fact in reason.facts.values():
        if operator := view.outline.by_label.get(str(fact)):
            links[str(fact)] = link_to(view, operator)
    if key := reason.cause.setting:
        links[key] = markup.link(key, f"setting {key}")
    if number := reason.facts.get("rule"):
        for word in "Rule", "rule":
            links[f"{word} {number}"] = markup.link(f"{word} {number}", f"rule {number}")
    sentence = render(lambda id: f"{_MARK}{id}{_MARK}")
    if not links:
        return markup.plain(sentence)
    # The word "mode" is a link only where it is written as a setting.
    patterns = (re.escape(each) + ("(?==)" if each == "mode" else r"(?!\w)") for each in links)
    parts = re.split(f"({'|'.join(patterns)})", sentence)
    return "".join(links[part] if at % 2 else markup.plain(part) for at, part in enumerate(parts))
