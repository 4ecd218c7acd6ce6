"""Other programs that listen on loopback, started and stopped as process groups."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_START_LIMIT = 120.0
# gcloud looks for a metadata server and reports usage unless it is told not to.
_OFFLINE = {
    "NO_GCE_CHECK": "true",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
}


class CannotStart(Exception):
    pass


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Program:
    """`{port}` in the command stands for the port that it is to listen on."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.port = free_port()
        self.log = log
        self._command = [word.replace("{port}", str(self.port)) for word in command]
        self._environment = os.environ | _OFFLINE | dict(environment)
        self.start()

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until_listening(self) -> None:
        deadline = time.monotonic() + _START_LIMIT
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1):
                return
            time.sleep(0.1)
        raise CannotStart(f"{' '.join(self._command)} did not start:\n{self.log.read_text()[-2000:]}")

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def missing_for_emulators() -> str | None:
    """What has to be installed before Google's emulators can run, if anything."""
    gcloud = shutil.which("gcloud")
    if gcloud is None or shutil.which("java") is None:
        return "Google's emulators need the gcloud CLI and Java"
    platform = Path(gcloud).resolve().parent.parent / "platform"
    if not all((platform / name).exists() for name in ("pubsub-emulator", "cloud-firestore-emulator")):
        return "run `gcloud components install beta pubsub-emulator cloud-firestore-emulator`"
    return None


def pubsub_emulator(project: str, folder: Path) -> Program:
    return _emulator(["beta", "emulators", "pubsub", "start", f"--project={project}"], folder, "pubsub")


def firestore_emulator(folder: Path) -> Program:
    return _emulator(["emulators", "firestore", "start"], folder, "firestore")


def _emulator(arguments: list[str], folder: Path, name: str) -> Program:
    if missing := missing_for_emulators():
        raise CannotStart(missing)
    command = ["gcloud", *arguments, "--host-port=127.0.0.1:{port}"]
    return Program(command, {"CLOUDSDK_CONFIG": str(folder / f"gcloud-{name}")}, folder / f"{name}.log")
