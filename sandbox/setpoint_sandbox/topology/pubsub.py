"""Google's Pub/Sub emulator, through its REST API."""

import base64
import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from setpoint_sandbox.core.errors import Json


class EmulatorError(Exception):
    pass


class PubSub:
    """Topics and subscriptions are named without their `setpoint-` prefix."""

    def __init__(self, address: str, project: str) -> None:
        self._address = address
        self._project = project

    def topic(self, name: str) -> str:
        return f"projects/{self._project}/topics/setpoint-{name}"

    def create_topic(self, name: str) -> None:
        self._call("PUT", self.topic(name), {})

    def subscribe(self, name: str, topic: str, settings: Json) -> None:
        self._call("PUT", self._subscription(name), {"topic": self.topic(topic), **settings})

    def unsubscribe(self, name: str) -> None:
        self._call("DELETE", self._subscription(name), None)

    def publish(self, topic: str, data: bytes) -> None:
        self._call("POST", f"{self.topic(topic)}:publish", {"messages": [{"data": base64.b64encode(data).decode()}]})

    def pull(self, name: str) -> list[bytes]:
        """Takes what is there now."""
        path = self._subscription(name)
        reply = self._call("POST", f"{path}:pull", {"maxMessages": 1000, "returnImmediately": True})
        if received := reply.get("receivedMessages", []):
            self._call("POST", f"{path}:acknowledge", {"ackIds": [each["ackId"] for each in received]})
        return [base64.b64decode(each["message"].get("data", "")) for each in received]

    def _subscription(self, name: str) -> str:
        return f"projects/{self._project}/subscriptions/setpoint-{name}"

    def _call(self, method: str, path: str, body: Json | None) -> Json:
        data = None if body is None else json.dumps(body)
        try:
            with closing(HTTPConnection(self._address, timeout=60)) as connection:
                connection.request(method, f"/v1/{path}", data, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                text = reply.read().decode()
        except (OSError, HTTPException) as error:
            raise EmulatorError(f"the Pub/Sub emulator does not answer: {error}") from error
        if reply.status != 200:
            raise EmulatorError(f"the Pub/Sub emulator refused {method} {path}: {text}")
        return dict(json.loads(text))
