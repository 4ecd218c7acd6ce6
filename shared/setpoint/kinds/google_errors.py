"""What Google's REST APIs have in common when they fail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
from google.api_core.exceptions import GoogleAPICallError
from google.auth.exceptions import GoogleAuthError, TransportError

from setpoint.model.errors import CloudError, Fault

_THROTTLED = {
    "rateLimitExceeded",
    "userRateLimitExceeded",
    "RATE_LIMIT_EXCEEDED",
    "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED",
}
_DISABLED = {"accessNotConfigured", "SERVICE_DISABLED"}
_DENIED = {"forbidden", "IAM_PERMISSION_DENIED", "PERMISSION_DENIED"}
_NOT_DENIED = {"quotaExceeded", "QUOTA_EXCEEDED", "BILLING_DISABLED"}
"""These come with the status of a denied permission, but no role helps."""
_LOGIN = "Run `gcloud auth application-default login`, or check GOOGLE_APPLICATION_CREDENTIALS."


class Denied(CloudError):
    """The caller lacks a permission."""


@dataclass(frozen=True)
class Reply:
    """An error reply."""

    status: int
    reasons: frozenset[str]
    message: str


@dataclass(frozen=True)
class Service:
    """One Google API."""

    host: str
    role: str
    """The role to suggest when a permission is denied."""
    classify: Callable[[Reply], CloudError | None]
    """The family's own rules, which come before the common ones."""

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns whatever a call raises into a `CloudError`."""
        try:
            yield
        except GoogleAPICallError as error:
            raise self.error(int(error.code or 500), error.response) from error
        except (requests.RequestException, TransportError) as error:
            origin = urlsplit(getattr(getattr(error, "request", None), "url", None) or f"//{self.host}").netloc
            real = origin.endswith(".googleapis.com")
            advice = (
                "Check the network and any proxy." if real else "Is `setpoint sandbox` running at SETPOINT_ENDPOINT?"
            )
            reason = f"no answer from {origin} ({type(error).__name__}). {advice}"
            raise CloudError(Fault.TRANSIENT, reason) from error
        except GoogleAuthError as error:
            fault = Fault.TRANSIENT if error.retryable else Fault.PERMANENT
            raise CloudError(fault, f"Google refused the credentials: {error.args[0]}. {_LOGIN}") from error

    def error(self, status: int, response: requests.Response) -> CloudError:
        reply = _reply(status, response)
        return self.classify(reply) or self._common(reply)

    def _common(self, reply: Reply) -> CloudError:
        if reply.status == 429 or reply.reasons & _THROTTLED:
            return CloudError(Fault.THROTTLED, reply.message)
        if reply.status >= 500 or reply.status == 408:
            return CloudError(Fault.TRANSIENT, reply.message)
        if reply.reasons & _DISABLED:
            cause = reply.message.partition(" Enable it by")[0]
            return CloudError(Fault.PERMANENT, f"{cause} Run `gcloud services enable {self.host}` there.")
        if reply.status == 401:
            return CloudError(Fault.PERMANENT, f"{reply.message} {_LOGIN}")
        if reply.status == 403 and reply.reasons & _DENIED and not reply.reasons & _NOT_DENIED:
            role = "roles/iam.serviceAccountUser" if "service account" in reply.message else self.role
            cause = reply.message.rstrip(".")
            return Denied(Fault.PERMANENT, f"{cause}. Grant {role} to the account that Setpoint runs as.")
        return CloudError(Fault.PERMANENT, reply.message)


def _reply(status: int, response: requests.Response) -> Reply:
    try:
        body = response.json()["error"]
        entries = [*body.get("errors", ()), *body.get("details", ())]
        reasons = {entry.get("reason") for entry in entries} | {body.get("status")}
        return Reply(status, frozenset(filter(None, reasons)), str(body["message"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        # Gateways and proxies answer in HTML.
        return Reply(status, frozenset(), f"HTTP {status}, with no explanation")
