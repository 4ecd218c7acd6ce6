"""Wires the functions to their topics, as a deployment does."""

import json
import sys
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from setpoint_sandbox.sandbox import Sandbox
from setpoint_sandbox.topology.servers import Program, firestore_emulator, pubsub_emulator

PROJECT = "setpoint-local"
FAMILIES = ("stack", "compute", "gke", "dns", "cdp")
ENTRY_POINTS = {"commands": "command", "tick": "tick"} | dict.fromkeys(FAMILIES, "reconcile")
"""By topic, less its `setpoint-` prefix."""

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Topology:
    def __init__(self, source: Path, folder: Path, op_seconds: float) -> None:
        """`source` is the functions' main.py. Logs go to `folder`."""
        self._source = source
        self._folder = folder
        self._op_seconds = op_seconds
        self.functions: dict[str, Program] = {}

    def __enter__(self) -> Self:
        with ExitStack() as self._running:
            self._start()
            self._running = self._running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @property
    def environment(self) -> dict[str, str]:
        """What a client needs."""
        return {
            "PUBSUB_EMULATOR_HOST": self._pubsub.address,
            "FIRESTORE_EMULATOR_HOST": self._firestore.address,
            "SETPOINT_ENDPOINT": self.sandbox.url,
            "SETPOINT_STATE": f"firestore://{PROJECT}",
        }

    def _start(self) -> None:
        self._pubsub = self._own(pubsub_emulator(PROJECT, self._folder))
        self._firestore = self._own(firestore_emulator(self._folder))
        sandbox = Sandbox(op_seconds=self._op_seconds, pubsub_emulator=self._pubsub.address)
        self.sandbox = self._running.enter_context(sandbox)
        for topic, target in ENTRY_POINTS.items():
            self.functions[topic] = self._own(self._function(topic, target))
        for program in (self._pubsub, self._firestore, *self.functions.values()):
            program.wait_until_listening()
        self._pubsub_call("PUT", "topics/setpoint-events", {})
        for topic, function in self.functions.items():
            self._pubsub_call("PUT", f"topics/setpoint-{topic}", {})
            subscription = {
                "topic": f"projects/{PROJECT}/topics/setpoint-{topic}",
                "pushConfig": {"pushEndpoint": f"http://{function.address}/"},
                "ackDeadlineSeconds": 60,
            }
            self._pubsub_call("PUT", f"subscriptions/setpoint-{topic}", subscription)

    def _function(self, topic: str, target: str) -> Program:
        command = [sys.executable, "-m", "functions_framework", f"--source={self._source}", f"--target={target}"]
        environment = self.environment | {
            "SETPOINT_QUEUE": f"projects/{PROJECT}/locations/local/queues/setpoint",
            "SETPOINT_QUEUE_ACCOUNT": f"setpoint-waker@{PROJECT}.iam.gserviceaccount.com",
        }
        return Program([*command, "--host=127.0.0.1", "--port={port}"], environment, self._folder / f"{topic}.log")

    def _own(self, program: Program) -> Program:
        self._running.callback(program.kill)
        return program

    def _pubsub_call(self, method: str, path: str, body: dict[str, Any]) -> None:
        url = f"http://{self._pubsub.address}/v1/projects/{PROJECT}/{path}"
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        request.method = method
        _DIRECT.open(request, timeout=30).close()
