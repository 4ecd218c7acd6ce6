import pytest

from setpoint_sandbox import Sandbox
from tests.support.processes import Cli


@pytest.fixture
def sandbox():
    with Sandbox(op_seconds=0.2) as sandbox:
        yield sandbox


@pytest.fixture
def cli(sandbox, tmp_path):
    return Cli(tmp_path, SETPOINT_ENDPOINT=sandbox.url, SETPOINT_STATE=str(tmp_path / "state.db"))
