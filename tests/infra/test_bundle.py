"""The archive that is deployed. One test fetches its requirements."""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import pytest
import requests

from scripts import bundle
from setpoint_sandbox.topology.servers import Program, free_port
from tests.support.processes import ROOT

# Much is imported only when it is first used, so that a function can start with a requirement missing.
IMPORT_EVERYTHING = """
import importlib, pkgutil, zoneinfo, setpoint
from setpoint.kinds.connection import Connection
from setpoint.kinds.registry import Registry
for module in pkgutil.walk_packages(setpoint.__path__, "setpoint."):
    importlib.import_module(module.name)
import google.cloud.tasks_v2, holidays
zoneinfo.reset_tzpath([])
zoneinfo.ZoneInfo("Europe/Berlin")
registry = Registry(Connection("http://127.0.0.1:1"))
for name in registry.names():
    registry.kind(name), registry.api(name)
print(setpoint.__file__)
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def archive(tmp_path):
    run(sys.executable, "-S", ROOT / "scripts/bundle.py", tmp_path / "functions.zip")
    return tmp_path / "functions.zip"


def test_it_holds_the_functions_the_library_and_the_requirements(archive):
    names = zipfile.ZipFile(archive).namelist()
    functions = {path.name for path in (ROOT / "functions").glob("*.py")}
    assert {name.partition("/")[0] for name in names} == {*functions, "setpoint", "requirements.txt"}
    assert not any(name.startswith("setpoint/cli") for name in names)
    package = ROOT / "shared/setpoint"
    data = {path.name for path in package.rglob("*.*") if not path.is_relative_to(package / "cli")}
    assert {name for name in data if not name.endswith((".py", ".pyc"))} == {"py.typed"}, "bundle the data files"


def test_only_the_sources_decide_its_bytes(archive, tmp_path):
    copy = tmp_path / "copy"
    for folder in ("functions", "shared"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copy(ROOT / "requirements.txt", copy)
    (copy / "functions/key.json").write_text("{}")
    (copy / "functions/main.py").chmod(0o700)
    os.utime(copy / "functions/main.py", (1e9, 1e9))
    bundle.write(copy, tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == archive.read_bytes()


def test_with_only_its_requirements_it_starts_every_entry_point(archive, declared, tmp_path, monkeypatch):
    source, python = tmp_path / "source", tmp_path / "venv/bin/python"
    zipfile.ZipFile(archive).extractall(source)
    monkeypatch.chdir(source)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    # Without --no-deps, pip would fill a gap in the pins with whatever is newest.
    run(python, "-m", "pip", "install", "--no-compile", "--no-deps", "--requirement", "requirements.txt")
    run(python, "-m", "pip", "check")
    assert run(python, "-c", IMPORT_EVERYTHING).startswith(str(source.resolve()))

    nowhere = f"127.0.0.1:{free_port()}"
    offline = dict.fromkeys(("FIRESTORE_EMULATOR_HOST", "PUBSUB_EMULATOR_HOST"), nowhere)
    offline["SETPOINT_ENDPOINT"] = f"http://{nowhere}"
    command = [str(python), "-m", "functions_framework", "--host=127.0.0.1", "--port={port}"]
    with ExitStack() as running:
        programs = {}
        for target, name in {declared.entry_point(name): name for name in declared.functions}.items():
            environment = declared.environment(name) | offline
            programs[target] = Program([*command, f"--target={target}"], environment, tmp_path / f"{target}.log")
            running.callback(programs[target].kill)
        for target, program in programs.items():
            program.wait_until_listening()
            if target == "tick":  # Whatever it is sent, it goes to the store, and there is none.
                assert requests.get(f"http://{program.address}/robots.txt", timeout=60).status_code == 404
                continue
            # A body that is no message builds the whole runtime, and is then acknowledged with no call.
            reply = requests.post(f"http://{program.address}/", json={}, timeout=60)
            assert reply.status_code == 204, program.log.read_text()
