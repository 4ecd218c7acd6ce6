"""A message goes from a stack's function, through the events topic and `notify`, to a loopback server."""

import base64
import json
import time

from tests.support.channel import SECRET
from tests.support.hosted import manifest_of
from tests.support.manifests import vm
from tests.support.processes import eventually


def test_a_message_arrives_once_though_its_channel_refuses_it_at_first(deployment, channel):
    head = {"notify": "team", "prune": True}
    refused = deployment.cli.run(
        "plan", deployment.cli.write(manifest_of("told", web=vm()) | {"notify": "x"}), status=2
    )
    assert "this deployment has no channel `x`; it has team" in refused.stderr
    deployment.publish(
        {"action": "apply", "manifest": manifest_of("told", a=vm()) | {"notify": "x"}, "request_id": "x"}
    )
    assert "no channel `x`" in deployment.result("x", "rejected")["reason"]

    deployment.apply(manifest_of("told", web=vm()) | head)
    channel.refusals = 1
    deployment.publish({"action": "apply", "manifest": manifest_of("told", db=vm()) | head})
    event = deployment.event(type="notification", stack="told")
    (line,) = eventually(lambda: [each for each in deployment.log("events") if each.get("event") == "not_notified"])
    assert "status 503" in line["message"]

    def sent_after_a_tick():
        deployment.topology.tick()
        time.sleep(1)
        return [each.get("due") for each in deployment.records("told", "notifications")] == [None]

    eventually(sent_after_a_tick)
    assert channel.titles == ["told: deleting 1 resource needs approval"]

    message = {"data": base64.b64encode(json.dumps(event).encode()).decode(), "attributes": {"type": "notification"}}
    assert deployment.post("events", {"message": message | {"messageId": "1", "publishTime": event["time"]}}) == 204
    assert len(channel.messages) == 1
    assert not any(SECRET in each.log.read_text() for each in deployment.topology.functions.values())
    assert SECRET not in json.dumps(deployment.events.bodies())
