"""The hosted topology, seen through Google's own clients."""

import json
import uuid

import requests
from google.cloud import firestore, pubsub_v1

from setpoint_sandbox.topology.topology import PROJECT
from tests.support.processes import Cli, eventually


class Deployment:
    def __init__(self, topology, folder):
        self.topology = topology
        self.sandbox = topology.sandbox
        self.cli = Cli(folder)
        self.publisher = pubsub_v1.PublisherClient()
        self.firestore = firestore.Client(PROJECT)

    def publish(self, body, topic="commands", **attributes):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.publisher.publish(f"projects/{PROJECT}/topics/setpoint-{topic}", data, **attributes).result(30)

    def listen(self, topic):
        return Listener(topic)

    def phases(self, stack):
        query = self.firestore.collection("setpoint-resources").where(
            filter=firestore.FieldFilter("stack", "==", stack)
        )
        return {document.get("key"): document.get("phase") for document in query.stream()}

    def wait_for_run(self, stack, run):
        def settled():
            document = self.firestore.collection("setpoint-stacks").document(stack).get()
            return document.exists and json.loads(document.get("body")).get("settled", 0) >= run

        eventually(settled)

    def log(self, topic):
        lines = self.topology.functions[topic].log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def get(self, path):
        return requests.get(f"{self.sandbox.url}/{path}", timeout=10).json()

    def vms(self, project, zone="europe-west1-b"):
        listing = self.get(f"compute/v1/projects/{project}/zones/{zone}/instances")
        return {vm["name"]: vm for vm in listing.get("items", [])}


class Listener:
    """A subscription of the test's own."""

    def __init__(self, topic):
        self.client = pubsub_v1.SubscriberClient()
        self.path = f"projects/{PROJECT}/subscriptions/test-{uuid.uuid4().hex}"
        self.client.create_subscription(name=self.path, topic=f"projects/{PROJECT}/topics/setpoint-{topic}")
        self.messages = []

    def bodies(self):
        request = {"subscription": self.path, "max_messages": 1000, "return_immediately": True}
        if received := self.client.pull(request, timeout=30).received_messages:
            self.client.acknowledge(subscription=self.path, ack_ids=[item.ack_id for item in received])
            self.messages += [item.message for item in received]
        return [json.loads(message.data) for message in self.messages]
