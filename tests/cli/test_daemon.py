"""`setpoint run`, and the commands for schedules and overrides."""

import json
import re
import signal
import sqlite3
import threading
from contextlib import closing

import pytest
import requests

from tests.support.manifests import OFFICE_HOURS, stack, vm
from tests.support.processes import eventually
from tests.support.world import PROJECT, ZONE

HEAD = {"stack": "shop", "project": PROJECT, "zone": ZONE}


def instance(sandbox):
    return f"{sandbox.url}/compute/v1/projects/{PROJECT}/zones/{ZONE}/instances/web"


def status(sandbox):
    return requests.get(instance(sandbox), timeout=10).json().get("status")


def stop_by_hand(sandbox):
    requests.post(f"{instance(sandbox)}/stop", timeout=10).raise_for_status()
    eventually(lambda: status(sandbox) == "TERMINATED")


@pytest.mark.slow
def test_run_repairs_and_ends_overrides_while_other_commands_work_and_stops_cleanly(cli, sandbox):
    cli.environment["SETPOINT_DRIFT_INTERVAL"] = "1s"
    daemon = cli.spawn("run", "--json")
    watchdog = threading.Timer(180, daemon.kill)  # Reading its output would otherwise wait for ever.
    watchdog.start()
    try:
        assert "Looking after" in daemon.stderr.readline()
        cli.run("apply", cli.write(HEAD | stack(web=vm(state="started"))))
        requests.post(f"{instance(sandbox)}/stop", timeout=10).raise_for_status()
        events = (json.loads(line) for line in daemon.stdout)
        assert next(event for event in events if event["type"] == "drift")["key"] == "web"
        eventually(lambda: status(sandbox) == "RUNNING")
        # Either process may take any step, so what counts is the cloud, and not who printed the event.
        cli.run("stop", "shop", "--for", "10s")
        eventually(lambda: "the end of an override" in cli.run("explain", "shop.web").stdout)
        assert status(sandbox) == "RUNNING"
        daemon.send_signal(signal.SIGTERM)
        assert (daemon.communicate(timeout=60)[1], daemon.returncode) == ("", 0)
    finally:
        watchdog.cancel()
        daemon.kill()


def test_run_outlasts_a_store_that_refuses_writes(cli, sandbox):
    cli.environment["SETPOINT_DRIFT_INTERVAL"] = "1s"
    cli.run("apply", cli.write(HEAD | stack(web=vm(state="started"))))
    daemon = cli.spawn("run")
    watchdog = threading.Timer(180, daemon.kill)
    watchdog.start()
    try:
        assert "Looking after" in daemon.stderr.readline()
        with closing(sqlite3.connect(cli.environment["SETPOINT_STATE"], 60, isolation_level=None)) as other:
            other.execute("CREATE TRIGGER refuse BEFORE UPDATE ON documents BEGIN SELECT raise(FAIL, 'no room'); END")
            assert re.match("still trying: .*no room", daemon.stderr.readline())
            stop_by_hand(sandbox)
            other.execute("DROP TRIGGER refuse")
        eventually(lambda: status(sandbox) == "RUNNING")
    finally:
        watchdog.cancel()
        daemon.kill()
        daemon.communicate()


def test_run_once_checks_drift_and_expiry_and_exits(cli, sandbox):
    cli.run("apply", cli.write(HEAD | stack(web=vm(state="started"))))
    stop_by_hand(sandbox)
    assert "drift     shop.web" in cli.run("run", "--once").stdout
    assert status(sandbox) == "RUNNING"
    cli.spawn("apply", cli.write(HEAD | {"expires_after": "2s"} | stack(web=vm(state="started")))).communicate()
    eventually(lambda: cli.json("run", "--once")["stacks"][0]["resources"][0]["phase"] == "deleted")
    assert status(sandbox) is None


def test_schedule_previews_with_the_hours_off(cli):
    file = cli.write(HEAD | {"schedule": OFFICE_HOURS} | stack(web=vm(state="started"), db=vm()))
    assert cli.json("schedule", file, "--from", "2027-03-26T12:00", "--count", "2") == [
        {"at": "2027-03-26T19:00:00+01:00", "action": "stop"},
        {"at": "2027-03-29T08:00:00+02:00", "action": "start"},
    ]
    assert "off for 113 of the 168 hours" in cli.run("schedule", file).stdout
    assert "`web` has `state: started`, so the schedule does not apply" in cli.run("validate", file).stdout


def test_pause_extend_approve_and_explain(cli):
    keys = HEAD | {"expires_after": "8h", "prune": True}
    assert "only while `setpoint run`" in cli.run("apply", cli.write(keys | stack(web=vm()))).stderr
    extended = cli.run("extend", "shop", "--for", "4h").stdout
    assert "(in 11h " in extended or "(in 12h)" in extended
    assert "created" not in extended
    assert "Paused" in cli.run("pause", "shop").stdout
    assert "1 paused" in cli.run("stop", "shop", status=1).stdout
    explained = cli.run("explain", "shop.web").stdout
    assert "left as it is, since the stack is paused" in explained
    assert "create e2-small from debian-13" in explained
    cli.run("resume", "shop")
    assert "setpoint approve shop" in cli.run("apply", cli.write(keys | {"resources": {}}), status=1).stdout
    assert "1 deleted" in cli.run("approve", "shop").stdout
