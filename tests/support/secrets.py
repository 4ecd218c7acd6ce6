"""Secrets in the sandbox, made as a person would make them with curl."""

import base64

import requests

from tests.support.world import PROJECT

CANARY = "canary-Zq7x"
"""Every secret's text starts with this, so one search finds any of them."""
ACCESS = "secretmanager.projects.secrets.versions.access"


def add_version(sandbox, name, text, project=PROJECT):
    secrets = f"{sandbox.url}/v1/projects/{project}/secrets"
    made = requests.post(secrets, params={"secretId": name}, json={"replication": {"automatic": {}}}, timeout=10)
    assert made.status_code in (200, 409), made.text
    payload = {"data": base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()}
    requests.post(f"{secrets}/{name}:addVersion", json={"payload": payload}, timeout=10).raise_for_status()


def set_version(sandbox, name, version, verb):
    url = f"{sandbox.url}/v1/projects/{PROJECT}/secrets/{name}/versions/{version}:{verb}"
    requests.post(url, json={}, timeout=10).raise_for_status()


def _instance(sandbox, name, project):
    return f"{sandbox.url}/compute/v1/projects/{project}/zones/europe-west1-b/instances/{name}"


def metadata_of(sandbox, name="web", project=PROJECT):
    metadata = requests.get(_instance(sandbox, name, project), timeout=10).json()["metadata"]
    return {item["key"]: item["value"] for item in metadata.get("items", ())}


def set_by_hand(sandbox, key, value, name="web"):
    url = _instance(sandbox, name, PROJECT)
    items = [{"key": key, "value": value} for key, value in (metadata_of(sandbox, name) | {key: value}).items()]
    body = requests.get(url, timeout=10).json()["metadata"] | {"items": items}
    requests.post(f"{url}/setMetadata", json=body, timeout=10).raise_for_status()
