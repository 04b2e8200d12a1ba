"""Rich text. Everything here escapes its text, so that a name from a model stays text."""

from html import escape
from urllib.parse import quote

from quantlens_gui.widgets import theme


def plain(text: str) -> str:
    return escape(text).replace("\n", "<br>")


def toned(text: str, tone: str = "text", bold: bool = False, pixels: int = 0) -> str:
    style = f"color:{theme.colour(tone).name()}"
    if bold:
        style += ";font-weight:600"
    if pixels:
        style += f";font-size:{pixels}px"
    return f'<span style="{style}">{plain(text)}</span>'


def link(text: str, target: str, tone: str = "") -> str:
    """With a tone, it is coloured instead of underlined."""
    decoration = "none" if tone else "underline"
    style = f"color:{theme.colour(tone or 'accent').name()};text-decoration:{decoration}"
    return f'<a href="{quote(target)}" style="{style}">{plain(text)}</a>'


def tooltip(*paragraphs: str) -> str:
    """Qt guesses whether a tooltip is rich text, so make it certain."""
    return "".join(f"<p>{plain(each)}</p>" for each in paragraphs if each)


def caption(text: str) -> str:
    """For buttons and menus, where & would mark a shortcut."""
    return text.replace("&", "&&")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
