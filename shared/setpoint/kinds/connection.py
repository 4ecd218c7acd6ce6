"""Where the cloud is, and whose credentials reach it."""

import os
import threading
from typing import TYPE_CHECKING

from setpoint.model.errors import CloudError, Fault

if TYPE_CHECKING:
    from google.auth.credentials import Credentials


class Connection:
    """With an `endpoint`, every API is at that origin, and real credentials are never looked for."""

    def __init__(self, endpoint: str | None) -> None:
        self.endpoint = endpoint
        self._lock = threading.Lock()
        self._google: Credentials | None = None

    def google_credentials(self) -> "Credentials":
        # Imported here so that `validate` does not pay for it.
        import google.auth
        from google.auth.credentials import AnonymousCredentials
        from google.auth.exceptions import DefaultCredentialsError

        if self.endpoint:
            return AnonymousCredentials()
        with self._lock:
            if self._google is None:
                try:
                    self._google, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
                except DefaultCredentialsError as error:
                    if "K_SERVICE" in os.environ and "GOOGLE_APPLICATION_CREDENTIALS" not in os.environ:
                        # Cloud Run always has credentials, so its metadata server must have missed the call.
                        raise CloudError(Fault.TRANSIENT, "Cloud Run's metadata server gave no credentials") from error
                    cause = str(error).partition(" To set up")[0]
                    raise CloudError(
                        Fault.PERMANENT,
                        f"no Google credentials: {cause} Run `gcloud auth application-default login`, "
                        "or set GOOGLE_APPLICATION_CREDENTIALS to a key file.",
                    ) from error
            return self._google
