"""Finds out whether a secret or a file breaks the text that it is put into. No message repeats the value."""

import re

_URL_SO_FAR = re.compile(r"://([^\s'\"]*)\Z")
_REST_OF_CREDENTIALS = re.compile(r"[^\s/]*@")
CONTEXT = 2048
"""How many characters on either side of the value are looked at."""


def flaw_in_splice(before: str, value: str, after: str) -> str | None:
    """Completes a sentence about `value`, which stands between `before` and `after`."""
    line = value.rstrip("\r\n")
    if "\n" in line:
        return None  # A script or a certificate, whose line breaks are meant.
    url = _URL_SO_FAR.search(before[-CONTEXT:])
    if line != value and (url or after[:1] not in ("", "\r", "\n")):
        return (
            f"ends in a line break, which breaks the {'URL' if url else 'line'} that it is put into. "
            "Save it without the line break: `echo` adds one, and `printf %s` does not"
        )
    if url and any(character in value for character in _reserved(url[1], after[:CONTEXT])):
        return "has a character that a URL reserves, which breaks the URL that it is put into. Percent-encode it"
    return None


def _reserved(url_so_far: str, after: str) -> str:
    """The characters that would end the part of the URL that comes next."""
    if "/" not in url_so_far and _REST_OF_CREDENTIALS.match(after):
        return " #?/@"
    return " #&" if "?" in url_so_far and url_so_far.endswith("=") else " "
