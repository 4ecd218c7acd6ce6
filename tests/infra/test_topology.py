"""The emulated topology has the sizes that the module deploys. The benchmarks' bill rests on them too."""

import re

from setpoint_sandbox.topology.deployed import CPUS, FUNCTIONS, MAX_INSTANCES, RETRIES, Function, Retries
from tests.support.processes import ROOT


def gib(memory):
    return int(memory[:-2]) / {"Gi": 1, "Mi": 1024}[memory[-2:]]


def test_each_function_has_the_same_size(declared):
    deployed = {}
    for topic, name in declared.receivers().items():
        service = declared.service(name)
        assert float(service["available_cpu"]) == CPUS
        deployed[topic.removeprefix("setpoint-")] = Function(
            declared.entry_point(name),
            service["max_instance_request_concurrency"],
            gib(service["available_memory"]),
            service["timeout_seconds"],
        )
    assert deployed == FUNCTIONS


def test_there_are_as_many_instances_as_by_default():
    # `declared` sets every option, so it does not show the default.
    variables = (ROOT / "infra/modules/setpoint/variables.tf").read_text()
    default = re.search(r'(?s)variable "max_instances" \{.*?default\s*= (\S+)', variables)[1]
    assert int(default) == MAX_INSTANCES


def test_messages_have_the_same_deadlines_and_retries(declared):
    subscriptions = {each["name"].removeprefix("setpoint-"): each for each in declared.all("pubsub_subscription")}
    deadlines = {topic: each["ack_deadline_seconds"] for topic, each in subscriptions.items()}
    assert deadlines == {topic: function.ack_deadline for topic, function in FUNCTIONS.items()}
    assert {
        Retries(
            letters["max_delivery_attempts"], int(retry["minimum_backoff"][:-1]), int(retry["maximum_backoff"][:-1])
        )
        for each in subscriptions.values()
        for letters in each["dead_letter_policy"]
        for retry in each["retry_policy"]
    } == {RETRIES}
