"""The token that keeps other users of the machine, who can reach loopback too, from reading the page."""

import os
import re
import secrets
import tempfile
from pathlib import Path

from platformdirs import user_state_path

from setpoint.cli.show.output import say

_FORM = re.compile(r"[A-Za-z0-9_-]{32,}")


def own_token() -> str:
    """One for each user, whatever the state, and kept so that bookmarks survive a restart."""
    path, fresh = user_state_path("setpoint") / "ui-token", secrets.token_urlsafe(24)
    try:
        return _kept(path) or _keep(path, fresh)
    except OSError as error:
        say(f"Cannot keep a token in {path}: {error.strerror}. The address will change at the next start.", stderr=True)
        return fresh


def is_presented(token: str, authorization: str) -> bool:
    # As bytes, because the comparison refuses text that is not ASCII.
    return secrets.compare_digest(authorization.encode(errors="replace"), f"Bearer {token}".encode())


def _kept(path: Path) -> str | None:
    """A token that someone else could have read or chosen is not used again."""
    try:
        with path.open(encoding="ascii", errors="replace") as file:
            status, token = os.fstat(file.fileno()), file.read().strip()
    except FileNotFoundError:
        return None
    private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return token if private and _FORM.fullmatch(token) else None


def _keep(path: Path, token: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # A temporary file has mode 0600 from the start, and the rename never leaves half a token.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=path.name)
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(f"{token}\n")
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return token
