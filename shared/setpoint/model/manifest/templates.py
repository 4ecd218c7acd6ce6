"""Finds what another tool should have filled in. No message repeats the text, which may be part of a secret."""

import re
from typing import Any

from setpoint.model.errors import Path

_JINJA = "unrendered Jinja, or a template like it"
_BRACKETS = (
    (re.compile(r"(?<![${])\{\{"), "}}", _JINJA),
    (re.compile(r"\{%[-+ ]"), "%}", _JINJA),
    (re.compile(r"<%[-= ]"), "%>", "unrendered ERB"),
    (re.compile(r"\$\{(?:var|local|module|data|each)\."), "}", "unrendered Terraform"),
)
_SIGN = re.compile(r"[{<$]")
"""Each pattern has one of these and most text has none, so one search spares the others."""
# Inside longer text, such as a startup script, a variable is most likely meant for the shell.
_VARIABLE = re.compile(r"\$\{\w+(?::?-[^{}]*)?\}|\$\([A-Za-z_][\w.]*\)|\$[A-Z_][A-Z0-9_]+")


def unrendered(text: object) -> str | None:
    """A sentence that says what it looks like."""
    if not isinstance(text, str) or not _SIGN.search(text):
        return None
    for opening, closing, name in _BRACKETS:
        if (found := opening.search(text)) and closing in text[found.end() :]:
            return f"this looks like {name}, which Setpoint does not fill in"
    if _VARIABLE.fullmatch(text.strip()):
        return "this looks like an unrendered variable, which Setpoint does not fill in"
    return None


def at(tree: Any, path: Path) -> str | None:
    """As `unrendered`, for the value at that path."""
    try:
        for part in path:
            tree = tree[part]
    except (LookupError, TypeError):
        return None
    return unrendered(tree)
