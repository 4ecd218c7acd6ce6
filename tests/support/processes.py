"""The CLI as a user runs it, and waiting for what other processes do."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


class Cli:
    def __init__(self, folder, **environment):
        self.folder = folder
        self.environment = environment

    def spawn(self, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "setpoint", *map(str, arguments)],
            env=os.environ | self.environment,
            cwd=self.folder,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def run(self, *arguments, status=0):
        process = self.spawn(*arguments)
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        assert "Traceback" not in err, err
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def write(self, text, name="stack.yaml"):
        (self.folder / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return name


def eventually(probe, limit=90):
    """The limit only ends a test that has already failed."""
    deadline = time.monotonic() + limit
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
