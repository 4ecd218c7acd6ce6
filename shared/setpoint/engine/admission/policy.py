"""Whether this installation may act on what a manifest names."""

from setpoint.engine.ports import Policy
from setpoint.model.errors import BadInput, Problem
from setpoint.model.manifest import secrets
from setpoint.model.manifest.entries import Manifest


def check(policy: Policy, manifest: Manifest) -> None:
    problems = {}
    for entry in manifest.entries:
        if policy.families is not None and entry.traits.family not in policy.families:
            problems[f"this deployment has the {entry.traits.family} family switched off"] = entry.group
        elif policy.projects is not None:
            for project in (project for project in entry.projects if project not in policy.projects):
                problems[f"project {project} is not among this deployment's managed_projects"] = entry.group
    if policy.projects is not None:
        for entry in {entry.group: entry for entry in manifest.entries}.values():
            for name in secrets.names_in(entry.options):
                if (project := secrets.project_of(name)) not in policy.projects:
                    message = f"it names a secret of {project}, which is not among this deployment's managed_projects"
                    problems[message] = entry.group
    if problems:
        raise BadInput(Problem(message, ("resources", key)) for message, key in problems.items())
