import ipaddress
import os
import sys

import pytest

from tests.support import wiretap
from tests.support.world import World


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost") and not (host[:1] in "1:" and ipaddress.ip_address(host).is_loopback):
        pytest.fail(f"a test tried to reach {host}")


def pytest_configure(config):
    config.pluginmanager.register(wiretap)
    sys.addaudithook(_refuse_other_hosts)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The emulators and functions are started once, by whichever worker gets this group.
    for item in items:
        if "topology" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("topology"))


@pytest.fixture(autouse=True, scope="session")
def offline(tmp_path_factory):
    """Keeps the tests, and the programs that they start, from finding real credentials or calling home."""
    scratch = tmp_path_factory.mktemp("config")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SETPOINT_", "GOOGLE_", "CDP_")) or name.endswith("_EMULATOR_HOST"):
                patch.delenv(name)
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        patch.setenv("CHECKPOINT_DISABLE", "1")
        patch.setenv("CLOUDSDK_CONFIG", str(scratch / "gcloud"))
        patch.setenv("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false")
        patch.setenv("CLOUDSDK_CORE_DISABLE_USAGE_REPORTING", "true")
        patch.setenv("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true")
        patch.setenv("XDG_STATE_HOME", str(scratch / "state"))
        yield


@pytest.fixture
def world():
    with World() as world:
        yield world


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr[2]}"
    return report
