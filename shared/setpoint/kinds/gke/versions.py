"""Kubernetes versions. A declared one is a floor, since Google upgrades clusters on its own."""

import re

_NUMBERED = re.compile(r"(\d+)\.(\d+)(?:\.(\d+)(?:-gke\.(\d+))?)?")
_ALIASES = ("", "-", "latest")


def is_valid(declared: str) -> bool:
    return declared in _ALIASES or bool(_NUMBERED.fullmatch(declared))


def is_behind(live: str, declared: str) -> bool:
    """An alias is resolved at creation, and matches whatever runs afterwards."""
    wanted, running = _numbers(declared), _numbers(live)
    return bool(running) and running[: len(wanted)] < wanted


def _numbers(version: str) -> tuple[int, ...]:
    match = _NUMBERED.match(version)
    return tuple(int(part) for part in match.groups() if part) if match else ()
