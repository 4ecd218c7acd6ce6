"""The kind that a regular resource gets from its spec: locate, observe, create, compare, hand over and export."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Literal, TypeVar

from setpoint.kinds.compute import paths
from setpoint.kinds.compute.regular.options import GlobalSpec, RegionalSpec, Takes, ZonalSpec
from setpoint.kinds.declared import Comparison, from_api, to_api
from setpoint.kinds.google_options import merged, users_labels
from setpoint.model.errors import Lacking, Refusal
from setpoint.model.kind import MARK_LABEL, Action, Change, Export, Handover, Json, Kind, Location, Observed, Subject
from setpoint.model.options.values import Options, blocks

SpecT = TypeVar("SpecT", bound=GlobalSpec)

_MARK = re.compile(rf" ?\[{MARK_LABEL}: (\w+)\]")
_LINK = re.compile(r"projects/[^/]+/(global|regions/[^/]+|zones/[^/]+)/\w+/(family/)?[^/]+")
_BUSY = {"CREATING", "RESTORING", "RESERVING", "DELETING"}
_BROKEN = {"FAILED", "UNAVAILABLE"}
_PLACES = {"global": "global", "regions": "region", "zones": "zone"}


class Regular(Kind[SpecT]):
    """A subclass sets `name`, `spec`, `collection` and `columns`, and overrides what is particular to it."""

    family = "compute"
    collection: ClassVar[str]
    level: ClassVar[paths.Level]
    calls: ClassVar[tuple[str, ...]] = ()
    """The permissions that it needs besides reading, creating and deleting, without `compute.`."""
    unset: ClassVar[Mapping[str, object]] = {}
    """What it means when the API leaves a key out."""
    required: ClassVar[tuple[str, ...]] = ()
    """To create it. One that exists can be adopted without them."""
    marked_by_label: ClassVar[bool] = False
    """Most take no label at creation, so their mark stands at the end of the description."""

    def __init_subclass__(cls) -> None:
        spec = cls.spec
        cls.level = (
            "regions" if issubclass(spec, RegionalSpec) else "zones" if issubclass(spec, ZonalSpec) else "global"
        )
        place = () if cls.level == "global" else (_PLACES[cls.level],)
        cls.identity = ("project", *place, "name")
        cls.inherits = ("project", "zone") if place else ("project",)
        cls.aliases = {"zone": "region"} if cls.level == "regions" else {}
        cls.scope_options = ("project", "location") if place else ("project",)
        settings = _settings(spec, cls.identity)
        cls.live = tuple(option for option, takes in settings.items() if takes.how == "patch")
        cls.outputs = ("name", "id", "self_link", *place, *settings)
        own = (f"{cls.collection}.{verb}" for verb in ("create", "delete", "get", "list"))
        polls = (f"{_PLACES[cls.level]}Operations.{verb}" for verb in ("get", "list"))
        cls.permissions = tuple(f"compute.{each}" for each in (*own, *polls, *cls.calls))

    def declared(self, spec: SpecT) -> Json:
        """The options that the file gives, as the cloud reports them: links as whole paths."""
        values = spec.model_dump(exclude=set(self.identity), exclude_none=True)
        return values | ({"network": spec.path(values["network"], "global/networks")} if "network" in values else {})

    def reported(self, raw: Json) -> Json:
        """Each option's present value."""
        live = _paths(from_api(raw)) | {"description": _MARK.sub("", raw.get("description", ""))}
        return {option: live.get(option, self.unset.get(option)) for option in self._settings}

    def change(self, subject: Subject[SpecT], observed: Observed, change: Change, whole: Any) -> Change:
        """What one difference takes, if that is not a `patch`. `whole` is the option's new value."""
        return change

    def loses(self, observed: Observed) -> tuple[str, ...]:
        return ()

    def coexists(self, old: Json, new: Json) -> bool:
        """Whether a successor with these settings can be made while this one is still there."""
        return True

    def belongs_to(self, observed: Observed) -> str | None:
        """What looks after it, if that is something other than people."""
        return None

    @property
    def _settings(self) -> Mapping[str, Takes]:
        return _settings(self.spec, self.identity)

    @property
    def _comparison(self) -> Comparison:
        return Comparison(self.unset, paths.path_of)

    def locate(self, spec: SpecT) -> Location:
        return Location(spec.scope, spec.name)

    def needs(self, spec: SpecT) -> list[tuple[str, Location]]:
        return [paths.place(path) for path in links_in(self.declared(spec))]

    def observe(self, raw: Json, memo: Json) -> Observed:
        place = {name: paths.name_of(raw[name]) for name in ("region", "zone") if name in self.identity}
        outputs = {"name": raw["name"], "id": raw["id"], "self_link": raw["selfLink"], **place, **self.reported(raw)}
        described, status = _MARK.search(raw.get("description", "")), raw.get("status")
        return Observed(
            raw,
            outputs,
            uid=raw["id"],
            mark=raw.get("labels", {}).get(MARK_LABEL) if self.marked_by_label else described and described[1],
            busy=f"it is {status}" if status in _BUSY else None,
            broken=f"Compute Engine reports it as {status}" if status in _BROKEN else None,
        )

    def create(self, subject: Subject[SpecT]) -> list[Action]:
        settings = self._successor(subject.spec, self._inherited(subject))
        if missing := [option for option in self.required if option not in settings]:
            raise Lacking(f"it does not exist, and creating it needs `{'` and `'.join(missing)}`", *missing)
        if self.marked_by_label:
            settings["labels"] = settings.get("labels", {}) | {MARK_LABEL: subject.mark}
        else:
            settings["description"] = _marked(settings.get("description", ""), subject.mark)
        body = {"name": subject.spec.name} | self.body(subject.spec, settings)
        return [Action("create", f"create {self.noun} {subject.spec.name}", "insert", {"body": body}, subject.mark)]

    def body(self, spec: SpecT, settings: Json) -> Json:
        """Of the create."""
        body: Json = to_api(settings)
        return body

    @property
    def noun(self) -> str:
        return self.name.removeprefix("gce_")

    def _inherited(self, subject: Subject[SpecT]) -> Json:
        """The carried settings. The file may have moved the resource since someone deleted it at `self_link`."""
        spec, link = subject.spec, subject.carried.get("self_link")
        settings = {key: value for key, value in self._present(subject.carried).items() if self._settings[key].carried}
        if link is None or paths.place(paths.path_of(link))[1].scope == spec.scope:
            return settings
        old_place = "/".join(paths.path_of(link).split("/")[:-2])
        left = {option: value for option, value in settings.items() if old_place not in str(value)}
        if "network" in settings:
            left["network"] = spec.path(paths.name_of(settings["network"]), "global/networks")
        return left

    def _successor(self, spec: SpecT, carried: Json) -> Json:
        own = self.declared(spec)
        shared = {
            option: self._shared(option, own[option], carried.get(option), [])
            for option in own
            if self._is_shared(option)
        }
        return carried | own | shared

    def compare(self, subject: Subject[SpecT], observed: Observed) -> list[Change]:
        found = [
            (self.change(subject, observed, change, whole), whole)
            for change, whole in self._differences(subject, observed)
        ]
        patched = {
            each.field.partition(".")[0]: whole for each, whole in found if each.how == "live" and not each.action
        }
        if "description" in patched and observed.mark:
            patched["description"] = _marked(patched["description"], observed.mark)
        lock = {"fingerprint": observed.raw["fingerprint"]} if "fingerprint" in observed.raw else {}
        patch = update(f"update {', '.join(patched)}", "patch", to_api(patched) | lock)
        return [replace(each, action=patch) if each.how == "live" and not each.action else each for each, _ in found]

    def _differences(self, subject: Subject[SpecT], observed: Observed) -> Iterator[tuple[Change, Any]]:
        own = self.declared(subject.spec)
        for option, takes in self._settings.items():
            old, new, earlier = observed.outputs[option], own.get(option), subject.remembered.get(option)
            if self._is_shared(option):
                yield from self._shared_differences(option, observed, self._shared(option, new, old, earlier or []))
            elif (
                takes.how == "edit"
                and new is not None
                and earlier not in (None, new)
                and not self._comparison.matches(new, old)
            ):
                yield Change(option, earlier, new, how="recreate"), new
            elif takes.how != "edit" and new is not None and not self._comparison.matches(new, old):
                how: Literal["live", "recreate"] = "live" if takes.how == "patch" else "recreate"
                yield Change(option, old, new, how=how), self._comparison.overlaid(new, old)

    def _is_shared(self, option: str) -> bool:
        """Others' items in it stay, and one that the file declared and then drops is removed."""
        return option == "labels" or self._settings[option].key is not None

    def _items(self, option: str, value: Any) -> Json:
        key = self._settings[option].key
        return {item[key]: item for item in value or ()} if key else dict(value or {})

    def _shared(self, option: str, new: Any, old: Any, earlier: list[str]) -> Any:
        before = self._items(option, old)
        wanted = {
            name: self._comparison.overlaid(item, before.get(name)) for name, item in self._items(option, new).items()
        }
        items = merged(before, wanted, earlier)
        return [*items.values()] if self._settings[option].key else items

    def _shared_differences(self, option: str, observed: Observed, whole: Any) -> Iterator[tuple[Change, Any]]:
        old, new = self._items(option, observed.outputs[option]), self._items(option, whole)
        names = [
            name
            for name in sorted(old | new)
            if name not in old or name not in new or not self._comparison.matches(new[name], old[name])
        ]
        body = {"labels": whole, "labelFingerprint": observed.raw.get("labelFingerprint")}
        action = update(f"update labels: {', '.join(names)}", "set_labels", body) if option == "labels" else None
        return ((Change(f"{option}.{name}", old.get(name), new.get(name), action), whole) for name in names)

    def delete(self, subject: Subject[SpecT], observed: Observed) -> list[Action]:
        summary = f"delete {self.noun} {observed.raw['name']}"
        return [Action("delete", summary, "delete", drops=observed.ephemeral, loses=self.loses(observed))]

    def remember(self, spec: SpecT, remembered: Json, moment: Literal["create", "update", "ready"]) -> Json:
        own, kept = self.declared(spec), dict[str, Any]()
        for option, takes in self._settings.items():
            if self._is_shared(option):
                earlier = remembered.get(option, ()) if moment == "update" else ()
                kept[option] = sorted({*earlier, *self._items(option, own.get(option))})
            elif takes.how == "edit":
                kept[option] = remembered.get(option) if moment == "update" else own.get(option, remembered.get(option))
        return {option: value for option, value in kept.items() if value}

    def hand_over(self, subject: Subject[SpecT], observed: Observed) -> Handover:
        successor = subject.successor or subject.spec
        own, carried, lost = self.declared(successor), dict[str, Any](), list[str]()
        here = "/".join(paths.path_of(observed.raw["selfLink"]).split("/")[:-2])
        for option, value in self._present(observed.outputs).items():
            if self._is_shared(option):
                value = self._shared(option, None, value, subject.remembered.get(option, []))
            elif option in own or not self._settings[option].carried:
                continue
            if successor.scope != subject.spec.scope and here in str(value):
                lost.append(f"its {option}")  # It names something that is not in the new place.
            elif value not in ([], {}):
                carried[option] = value
        if subject.successor is None:
            return Handover(carried | {"self_link": observed.outputs["self_link"]})
        there = {name: getattr(successor, name) for name in self.identity}
        return Handover(
            carried, tuple(lost), self.coexists(observed.outputs, self._successor(successor, carried) | there)
        )

    def _present(self, outputs: Json) -> Json:
        values = {option: outputs.get(option) for option in self._settings}
        values |= {"labels": users_labels(values["labels"] or {})} if "labels" in values else {}
        return {option: value for option, value in values.items() if value not in (None, "", [], {})}

    def export(self, observed: Observed) -> Export:
        if owner := self.belongs_to(observed):
            raise Refusal(f"it belongs to {owner}")
        project = paths.project_of(observed.raw["selfLink"])
        values = {
            option: value
            for option, value in self._present(observed.outputs).items()
            if self._settings[option].how != "edit"
        }
        identity = {name: observed.outputs[name] for name in reversed(self.identity[1:])}
        return Export(identity | _short(_known(self.spec, values), f"projects/{project}/"))


def update(summary: str, call: str, body: Json | None = None) -> Action:
    return Action("update", summary, call, {"body": body})


def links_in(value: Any) -> Iterator[str]:
    """The paths of the Compute resources that settings name."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("description", "labels", "licenses", "selfLink")]
    if isinstance(value, list):
        yield from (path for item in value for path in links_in(item))
    elif isinstance(value, str) and _LINK.fullmatch(path := paths.path_of(value)):
        yield path


@cache
def _settings(spec: type[GlobalSpec], identity: tuple[str, ...]) -> Mapping[str, Takes]:
    fields = {name: field for name, field in spec.model_fields.items() if name not in identity}
    return {
        name: next((each for each in field.metadata if isinstance(each, Takes)), Takes())
        for name, field in fields.items()
    }


def _marked(description: str, mark: str) -> str:
    return f"{description}{' ' * bool(description)}[{MARK_LABEL}: {mark}]"


def _paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _paths(item) for key, item in value.items()}
    return (
        [*map(_paths, value)] if isinstance(value, list) else paths.path_of(value) if isinstance(value, str) else value
    )


def _short(value: Any, own: str) -> Any:
    """A link within the project is written as a name."""
    if isinstance(value, dict):
        return {key: item if key == "description" else _short(item, own) for key, item in value.items()}
    if isinstance(value, list):
        return [_short(item, own) for item in value]
    return paths.name_of(value) if isinstance(value, str) and value.startswith(own) else value


def _known(model: type[Options], values: Json) -> Json:
    """Without the nested fields for which there is no option."""

    def inner(option: str, value: Any) -> Any:
        block = next(blocks(model.model_fields[option].annotation), None)
        if block is None:
            return value
        return [_known(block, item) for item in value] if isinstance(value, list) else _known(block, value)

    return {option: inner(option, value) for option, value in values.items() if option in model.model_fields}
