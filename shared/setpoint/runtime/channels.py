"""Sends through Apprise. A channel's URL is a secret, and only this module reads it."""

import logging
import os
import re
import time
from typing import Any

from setpoint.model.state.notifications import Notification

_PREFIX = "SETPOINT_CHANNEL_"
_LOGGERS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")
"""These quote URLs, even in warnings."""
_REST = 2.0
"""Seconds for which a channel that has failed is not tried, so that its backlog takes no time from other channels."""


def variable_of(channel: str) -> str:
    return _PREFIX + channel.upper().replace("-", "_")


def lack_of(channel: str) -> str | None:
    return None if _url(channel) else f"{variable_of(channel)} is not set"


def _url(channel: str) -> str:
    return os.environ.get(variable_of(channel), "").strip()


class Channels:
    def __init__(self) -> None:
        self._failed: dict[str, tuple[float, str]] = {}

    def send(self, notification: Notification) -> str | None:
        """Gives the cause if it failed, in words of our own."""
        channel = notification.channel
        at, cause = self._failed.get(channel, (0.0, None))
        if cause and time.monotonic() < at + _REST:
            return cause
        try:
            cause = lack_of(channel) or _send(notification)
        except Exception as error:
            cause = f"Apprise raised {type(error).__name__}"  # Its text and its traceback may hold the URL.
        if cause:
            self._failed[channel] = time.monotonic(), cause
        return cause


def _send(notification: Notification) -> str | None:
    for logger in map(logging.getLogger, _LOGGERS):
        logger.propagate = False
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())
    import apprise  # It takes a while to load, and most processes never send.

    # A redirect could take the message, and the secret in its path, to another host.
    asset = apprise.AppriseAsset(
        app_id="Setpoint", app_desc="Setpoint", image_url_mask="", image_url_logo="", http_redirects=False
    )
    service = apprise.Apprise.instantiate(_url(notification.channel), asset=asset)
    if service is None:
        return f"{variable_of(notification.channel)} is not a URL that Apprise knows"
    sender = apprise.Apprise(asset=asset)
    sender.add(service)
    title, body = notification.title, notification.body
    if service.notify_format != apprise.NotifyFormat.MARKDOWN:
        result = sender.notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    else:
        # Apprise would escape text with backslashes, which Google Chat shows, and so spoil the command to paste.
        title, body = (title, body) if service.title_maxlen else ("", f"{title}\n{body}")
        result = sender.notify(body.replace("\n", "\n\n"), title)
    return None if result else _cause(result)


def _cause(result: Any) -> str:
    status = re.search(r"error=(\d{3})\b", " ".join(str(entry.message) for entry in result.logs()))
    return f"it answered with status {status[1]}" if status else "it could not be reached, or refused the message"
