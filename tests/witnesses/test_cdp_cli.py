"""Cloudera's own CLI on the sandbox, which verifies its signatures."""

import json

from tests.kinds.cdp.manifests import NAME, named
from tests.support.outside import CDP_KEY_ID, CDP_PRIVATE_KEY, CdpCli

LOGS = {"storageLocationBase": "s3a://acme-logs/a", "instanceProfile": "arn:aws:iam::123456789012:instance-profile/a"}


def test_the_cdp_cli_creates_reads_and_deletes_an_environment_that_setpoint_adopts(world, tmp_path, proxy):
    cdp = CdpCli(tmp_path, world.sandbox.url, proxy)
    made = cdp(
        f"environments create-aws-environment --environment-name {NAME} --credential-name acme --region eu-west-1",
        *("--security-access", "cidr=10.0.0.0/8", "--authentication", "publicKeyId=ops"),
        *("--log-storage", json.dumps(LOGS), "--vpc-id", "vpc-1", "--subnet-ids", "a", "b", "c"),
    )["environment"]
    world.writes()

    row = world.apply(named(adopt=True, cloud="aws", credential="acme", region="eu-west-1", vpc_id="vpc-1"))["env"]
    assert (row.phase, row.outputs["crn"], world.writes()) == ("ready", made["crn"], [])

    world.sandbox.cdp.trust(CDP_KEY_ID, CDP_PRIVATE_KEY)
    live = cdp(f"environments describe-environment --environment-name {NAME}")["environment"]
    assert (live["status"], live["crn"]) == ("AVAILABLE", made["crn"])
    cdp(f"environments delete-environment --environment-name {NAME}")
    assert cdp("environments list-environments") == {"environments": []}
