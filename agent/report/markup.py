"""HTML in which text is escaped unless it was built here."""

from html import escape


class Html(str):
    """Markup that is safe as it stands."""


def joined(*parts: object) -> Html:
    """None and "" are left out."""
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts if part is not None))


def tag(name: str, *children: object, **attributes: str | None) -> Html:
    """`name` may carry classes, as in "p.note". An underscore in an attribute stands for a hyphen."""
    name, *classes = name.split(".")
    values = {"class": " ".join(classes) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"' for key, value in values.items() if value is not None
    )
    end = "" if name in ("img", "input", "source") else f"{joined(*children)}</{name}>"
    return Html(f"<{name}{written}>{end}")


def badge(standing: str) -> Html:
    return tag("span.badge", standing, data_is=standing)
