"""A pull request's life, with the script and the manifest of docs/recipes.md."""

import os
import shutil
import sys
from pathlib import Path

import requests

from tests.support.hosted import run
from tests.support.processes import ROOT


def check_a_preview(url, folder, project, environment_of_a_job):
    examples = Path(shutil.copytree(ROOT / "examples", folder / "examples"))
    manifest = examples / "preview.yaml"
    zones = f"{url}/dns/v1/projects/{project}/managedZones"
    zone = {"name": "dev-zone", "dnsName": "dev.example.com.", "description": ""}
    requests.post(zones, json=zone, timeout=10).raise_for_status()

    def edit(old, new):
        assert old in manifest.read_text()
        manifest.write_text(manifest.read_text().replace(old, new))

    def job(*arguments):
        path = {"PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))}
        return run(examples / "preview.sh", *arguments, env=os.environ | path | environment_of_a_job()).strip()

    def listed(collection):
        here = f"{url}/compute/v1/projects/{project}/zones/europe-west1-b"
        return requests.get(f"{here}/{collection}", timeout=10).json().get("items", [])

    def published():
        found = requests.get(f"{zones}/dev-zone/rrsets", timeout=10).json()["rrsets"]
        return {each["name"]: each["rrdatas"] for each in found if each["type"] == "A"}

    edit("acme-dev", project)
    assert ("2 to create" in job("plan", "7", "aaa"), listed("instances")) == (True, [])
    address = job("up", "7", "aaa")
    assert published() == {"pr-7.dev.example.com.": [address]}
    (first,) = listed("instances")

    edit("e2-small", "e2-medium")
    assert "restarts it, for machine_type" in job("plan", "7", "bbb")
    address = job("up", "7", "bbb")
    (vm,) = listed("instances")
    assert (vm["id"], vm["machineType"][-9:], vm["metadata"]["items"][0]["value"]) == (first["id"], "e2-medium", "bbb")
    assert published() == {"pr-7.dev.example.com.": [address]}

    job("down", "7")
    assert (listed("instances"), listed("disks"), published()) == ([], [], {})
