"""What each request does to a stack record. Pure; `admit` commits the result."""

from collections.abc import Sequence
from dataclasses import replace

from setpoint.model.errors import BadInput
from setpoint.model.kind import Power
from setpoint.model.manifest import Manifest
from setpoint.model.options import suggestion
from setpoint.model.records import PowerCommand, Revision, Stack


def check_origin(stack: Stack | None, manifest: Manifest) -> None:
    if stack is None or (stack.destroyed and stack.settled >= stack.applied):
        return
    if stack.project and manifest.project and stack.project != manifest.project:
        raise BadInput(
            f"the stack `{stack.name}` belongs to project {stack.project}, and this manifest is for "
            f"{manifest.project}. Give it another name, or destroy the existing stack first."
        )


def apply(stack: Stack | None, manifest: Manifest, revision: Revision, now: float) -> Stack:
    check_origin(stack, manifest)
    stack = _next_run(stack or Stack(manifest.stack, revision), now)
    project = manifest.project or (None if stack.destroyed else stack.project)
    return replace(stack, revision=revision, project=project, applied=stack.run, destroyed=False)


def destroy(stack: Stack, now: float) -> Stack:
    stack = _next_run(stack, now)
    return replace(stack, applied=stack.run, destroyed=True, commands=())


def set_power(stack: Stack, manifest: Manifest, power: Power, only: Sequence[str], now: float) -> Stack:
    if stack.destroyed:
        raise BadInput(f"the stack `{stack.name}` was destroyed; apply its manifest to make it again")
    keys = _powered_keys(manifest, only)
    stack = _next_run(stack, now)
    command = PowerCommand(power, stack.run, keys)
    earlier = [
        replace(other, only=rest)
        for other in (stack.commands if keys else ())
        if (rest := tuple(sorted(set(other.only) - set(keys)))) or not other.only
    ]
    return replace(stack, commands=(*earlier, command))


def _powered_keys(manifest: Manifest, only: Sequence[str]) -> tuple[str, ...]:
    keys: list[str] = []
    for key in only:
        entries = [entry for entry in manifest.entries if key in (entry.key, entry.group)]
        if not entries:
            hint = suggestion(key, (entry.key for entry in manifest.entries))
            raise BadInput(f"the stack `{manifest.stack}` has no resource `{key}`{hint}")
        if not entries[0].powered:
            raise BadInput(f"`{key}` is a {entries[0].kind}, which cannot be started or stopped")
        if entries[0].manage == "observe":
            raise BadInput(f"`{key}` has `manage: observe`, so Setpoint never writes to it")
        keys += [entry.key for entry in entries]
    return tuple(dict.fromkeys(keys))


def _next_run(stack: Stack, now: float) -> Stack:
    return replace(stack, run=stack.run + 1, asked=now, due=now)
