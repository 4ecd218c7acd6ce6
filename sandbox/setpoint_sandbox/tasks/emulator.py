"""The one outgoing connection that the sandbox makes: to a Pub/Sub emulator on this machine."""

import re
from http.client import HTTPConnection, HTTPException


class Emulator:
    def __init__(self, address: str) -> None:
        if not re.fullmatch(r"(localhost|127\.0\.0\.1|\[::1\]):[0-9]{1,5}", address):
            raise ValueError(f"The Pub/Sub emulator must be on loopback, as in 127.0.0.1:8085, not {address!r}")
        self._connection = HTTPConnection(address, timeout=10)

    def post(self, path: str, body: bytes) -> bool:
        try:
            self._connection.request("POST", path, body, {"Content-Type": "application/json"})
            reply = self._connection.getresponse()
            reply.read()
        except (OSError, HTTPException):
            self.close()
            return False
        return 200 <= reply.status < 300

    def close(self) -> None:
        self._connection.close()
