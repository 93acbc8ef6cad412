"""Builds elements. Every string is escaped unless it came from here."""

from collections.abc import Iterable, Sequence
from html import escape

from tensorcore_audit.render.text import printable


class Markup(str):
    """Text that is HTML already."""


Content = str | None


def joined(children: Iterable[Content]) -> Markup:
    return Markup(
        "".join(each if isinstance(each, Markup) else escape(printable(each)) for each in children if each)
    )


def _attribute(name: str, value: str | float) -> str:
    text = f"{value:.1f}" if isinstance(value, float) else str(value)
    return f' {name.replace("_", "-")}="{escape(printable(text))}"'


def start_tag(element: str, /, **attributes: str | float) -> Markup:
    return Markup(f"<{element}{''.join(_attribute(*each) for each in attributes.items())}>")


def tag(selector: str, /, *children: Content, **attributes: str | float) -> Markup:
    """`selector` is an element and its classes, as in `td.number.dim`."""
    element, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    return Markup(f"{start_tag(element, **attributes)}{joined(children)}</{element}>")


def table(name: str, header: Sequence[Markup], rows: Iterable[Iterable[Markup]]) -> Markup:
    body = tag("tbody", *(tag("tr", *cells) for cells in rows))
    return tag("div.scrolls", tag(f"table.{name}", tag("thead", tag("tr", *header)), body))


def section(name: str, title: str, *children: Content, aside: str = "") -> Markup:
    return tag("section", tag("h2", title, aside and tag("small", aside)), *children, id=name)


def note(text: str) -> Markup:
    return tag("p.note", text)


def site_link(site: str, shortened: str = "") -> Markup:
    """The script filters the table of ops by its title."""
    return tag("a.site", shortened or site, href="#ops", title=site)
