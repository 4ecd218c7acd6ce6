"""Stopping and starting. A group has no such calls, so it sleeps by having no VMs.

The memo is saved before each write, and that write may never happen. So what is left to do is always read from the
group. The memo holds

    size, mode  the group's size, and its autoscaler's mode unless that was off, from before the sleep
    by          the mark of the record that saved them, which changes when the group leaves its stack
    asleep      once the group has been seen asleep, and until a start begins
    resized     once a start's resize may have been sent
"""

from dataclasses import replace

from setpoint.kinds.compute.groups.live import Group
from setpoint.kinds.compute.groups.losses import lost_at_stop
from setpoint.model.errors import Refusal
from setpoint.model.kind import Action, Json, Power, Verb


def stop(group: Group, memo: Json, mark: str) -> list[Action]:
    if not (group.size or group.autoscales):
        return []
    if group.is_stateful:
        raise Refusal(f"{group.why_unstoppable}. Give it `manage: observe`, or take it out.")
    saved = _saved(group, _valid(group, memo, mark)) | {"by": mark}
    # The autoscaler goes first: it would undo the resize, and Google may refuse one while it is on.
    actions = [_set_mode("stop", group, "OFF", saved)] if group.autoscales else []
    if group.size:
        summary = "resize to 0, which deletes its VMs, with their local data and every disk that is deleted with them"
        actions.append(Action("stop", summary, "resize", {"size": 0}, memo=saved))
    # An autoscaled group that is empty now may have VMs at the next stop, so the last write always names the loss.
    return [*actions[:-1], replace(actions[-1], loses=lost_at_stop(group))]


def start(group: Group, memo: Json, mark: str) -> list[Action]:
    memo = _valid(group, memo, mark)
    if not (memo or group.size or group.autoscales):
        raise Refusal(
            "it has no VMs, and Setpoint did not put it to sleep, so there is no saved size to restore. "
            "Resize it by hand once, or switch its autoscaler on."
        )
    return restoration(group, memo | {"by": mark}) if memo else []


def restoration(group: Group, memo: Json) -> list[Action]:
    """The size comes first, while the autoscaler is still off. No group is made smaller."""
    if not memo or group.autoscales:
        return []
    actions, size = [], memo["size"]
    waking = {key: value for key, value in memo.items() if key != "asleep"}
    # Once the resize has got through, a smaller size is somebody's choice.
    if group.size < size and not (group.size and memo.get("resized")):
        actions.append(Action("start", f"resize to {size}", "resize", {"size": size}, memo=waking | {"resized": True}))
    if memo["mode"] and group.autoscaler:
        actions.append(_set_mode("start", group, memo["mode"], waking))
    return actions


def reached(memo: Json, power: Power) -> Json:
    if power == "on" or not memo:
        return {}
    return {key: value for key, value in memo.items() if key != "resized"} | {"asleep": True}


def _valid(group: Group, memo: Json, mark: str) -> Json:
    """The memo, unless someone woke the group while it was in no stack."""
    woken = group.autoscales or (group.size and not memo.get("mode"))
    return {} if woken and memo.get("by") != mark else memo


def _saved(group: Group, memo: Json) -> Json:
    """What was saved stays, so that a stop which is repeated or cut short never saves its own work."""
    mode = memo.get("mode") or (group.mode if group.autoscales else None)
    if memo.get("asleep"):
        return memo | {"mode": mode}
    return {"size": max(memo.get("size", 0), group.size), "mode": mode}


def _set_mode(verb: Verb, group: Group, mode: str, memo: Json) -> Action:
    assert group.autoscaler
    args = {"autoscaler": group.autoscaler["name"], "mode": mode}
    return Action(verb, f"set its autoscaler to {mode}", "set_mode", args, memo=memo)
