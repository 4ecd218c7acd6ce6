"""Turns a file into a `Manifest`, or into every problem that it has. Nothing here asks the cloud."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from setpoint.model import references, source
from setpoint.model.declaration import Declaration, declare
from setpoint.model.errors import BadInput, Path, Problem
from setpoint.model.kind import Kinds, Location
from setpoint.model.manifest import STACK_SCHEDULE, Entry, Manifest, StackKeys
from setpoint.model.options import Options, suggestion
from setpoint.model.references import Reference

MAX_RESOURCES = 10_000
MAX_DEPENDENCIES = 200_000
MAX_RESOURCE_BYTES = 512 * 1024
"""Half a Firestore document, which also holds the resource's links and outputs."""
_MAX_SUGGESTIONS = 50
"""Looking for a near miss compares with every key, so it is not done for every one of thousands of errors."""


def load(data: bytes, kinds: Kinds, file: str | None = None) -> Manifest:
    tree = None
    try:
        tree = source.read(data)
        return from_tree(tree, kinds)
    except BadInput as error:
        placed = (replace(p, file=file, line=p.line or source.line_of(tree, p.path)) for p in error.problems)
        raise BadInput(sorted(placed, key=lambda problem: problem.line or 0)) from None


def from_tree(tree: Any, kinds: Kinds) -> Manifest:
    if not isinstance(tree, dict):
        found = "this is empty" if tree is None else "this is not a mapping"
        raise BadInput(f"{found}; a manifest has `stack:` and `resources:` at its top level")
    return _Loader(tree, kinds).manifest()


class _Loader:
    def __init__(self, tree: dict[str, Any], kinds: Kinds) -> None:
        self._problems: list[Problem] = []
        self._stack = self._stack_keys(tree)
        self._declarations: dict[str, Declaration] = {}
        for key, body in self._stack.resources.items():
            try:
                self._declarations[key] = declare(key, body, self._stack, kinds)
            except BadInput as error:
                self._problems += error.problems
        self._groups = {key: d.key for d in self._declarations.values() for key in (d.key, *d.entry_keys())}
        self._entries: dict[str, Entry] = {}
        self._specs: dict[str, Options] = {}
        self._suggestions = 0

    def _stack_keys(self, tree: dict[str, Any]) -> StackKeys:
        # `x-` keys give anchors a place to live, as in Compose files.
        values = {key: value for key, value in tree.items() if not key.startswith("x-")}
        try:
            return StackKeys.parse(values)
        except BadInput as error:
            self._problems += error.problems
            bad = {problem.path[0] for problem in error.problems if problem.path}
        # Going on with what is left finds the resources' problems in the same run.
        usable = {key: value for key, value in values.items() if key not in bad}
        try:
            return StackKeys.parse({"stack": "unnamed", "resources": {}} | usable)
        except BadInput:
            raise BadInput(self._problems) from None

    def manifest(self) -> Manifest:
        count = sum(len(d.entry_keys()) for d in self._declarations.values())
        if count > MAX_RESOURCES:
            raise BadInput(f"{count:,} resources, and a stack may have {MAX_RESOURCES:,}; split it")
        named = {key: self._named_keys(declaration) for key, declaration in self._declarations.items()}
        for key in self._ordered({key: [self._groups[other] for other in named[key]] for key in named}):
            self._build(self._declarations[key])
        places = self._check_identities()
        self._check_uses()
        if self._stack.expires_after and self._stack.expires_at:
            self._problems.append(Problem("give this or `expires_after`, not both", ("expires_at",)))
        self._problems += [problem for d in self._declarations.values() for problem in d.problems]
        if self._problems:
            raise BadInput(dict.fromkeys(self._problems))
        needs = self._needs(named, places)
        entries = tuple(self._entries[key] for key in self._ordered(needs))
        stack, projects = self._stack, {entry.project for entry in entries if entry.project}
        schedules = {STACK_SCHEDULE: stack.schedule} | {key: d.keys.schedule for key, d in self._declarations.items()}
        return Manifest(
            stack=stack.stack,
            project=stack.project or (projects.pop() if len(projects) == 1 else None),
            entries=entries,
            needs={key: keys for key, keys in needs.items() if keys},
            schedules={name: keys.schedule() for name, keys in schedules.items() if keys},
            prune=stack.prune,
            expires_after=stack.expires_after,
            expires_at=stack.expires_at,
        )

    def _named_keys(self, declaration: Declaration) -> list[str]:
        """The keys that it depends on or refers to, as written."""
        named: list[tuple[Path, str]] = [(("depends_on",), key) for key in declaration.keys.depends_on or ()]
        for use in references.uses(declaration.options):
            if use.reference is None:
                declaration.complain(use.path, references.MALFORMED)
            else:
                named.append((use.path, use.reference.key))
                self._check_reference(declaration, use, use.reference)
        for path, key in named:
            if key not in self._groups and key not in self._stack.resources:
                self._suggestions += 1
                hint = suggestion(key, self._groups) if self._suggestions <= _MAX_SUGGESTIONS else ""
                declaration.complain(path, f"no resource has the key `{key}`{hint}")
        return list(dict.fromkeys(key for _, key in named if key in self._groups))

    def _check_reference(self, declaration: Declaration, use: references.Use, reference: Reference) -> None:
        if reference.key not in self._groups:
            return
        target = self._declarations[self._groups[reference.key]]
        output, kind = reference.output.partition(".")[0], target.kind
        if output not in (*kind.outputs, *kind.identity):
            hint = suggestion(output, kind.outputs) or f"; it has {', '.join(kind.outputs)}"
            declaration.complain(use.path, f"a {kind.name} has no output `{output}` to refer to{hint}")
        elif target.names is not None and reference.key == target.key and not use.alone:
            one = f"{target.entry_keys()[0]}.{reference.output}"
            declaration.complain(use.path, f"{reference} is a list; inside a text, name one, such as {one}")

    def _ordered(self, needs: Mapping[str, Iterable[str]]) -> list[str]:
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            shown = cycle if len(cycle) <= 10 else [*cycle[:8], "…", cycle[-1]]
            message = f"these wait for each other: {' → '.join(shown)}"
            self._problems.append(Problem(message, ("resources", self._groups[cycle[0]])))
            raise BadInput(self._problems + [p for d in self._declarations.values() for p in d.problems]) from None

    def _build(self, declaration: Declaration) -> None:
        identity = {name: declaration.options.get(name) for name in declaration.kind.identity}
        for use in references.uses(identity):
            group = use.reference and self._groups.get(use.reference.key)
            if not group or self._declarations[group].entry_keys()[0] not in self._entries:
                return  # What it refers to has problems of its own, which are the ones to report.
        for entry, spec in declaration.entries(self._stack, self._declared_value):
            self._entries[entry.key], self._specs[entry.key] = entry, spec
            if len(json.dumps(entry.options, ensure_ascii=False).encode()) > MAX_RESOURCE_BYTES:
                message = f"a resource's options may come to {MAX_RESOURCE_BYTES >> 10} KiB at most"
                self._problems.append(Problem(message, ("resources", declaration.key)))
                return

    def _declared_value(self, reference: Reference, for_identity: bool) -> str | None:
        entry = self._entries.get(reference.key)
        if entry is None:
            return None
        if reference.output in entry.identity:
            return entry.identity[reference.output]
        if for_identity and reference.output.partition(".")[0] in entry.options:
            value = references.dig(self._specs[entry.key].model_dump(), reference.output)
            return str(value) if isinstance(value, str | int) else None
        return None

    def _check_identities(self) -> dict[tuple[str, Location], str]:
        places: dict[tuple[str, Location], str] = {}
        for entry in self._entries.values():
            first = places.setdefault((entry.kind, entry.location), entry.key)
            if first != entry.key:
                message = f"`{entry.key}` and `{first}` are the same {entry.kind}; declare it once"
                self._problems.append(Problem(message, ("resources", entry.group)))
        return places

    def _check_uses(self) -> None:
        users: dict[str, tuple[str, bool]] = {}
        for entry in (entry for entry in self._entries.values() if entry.state != "absent"):
            declaration = self._declarations[entry.group]
            for option, thing, exclusive in declaration.kind.uses(self._specs[entry.key]):
                first, first_exclusive = users.setdefault(thing, (entry.key, exclusive))
                if first != entry.key and (exclusive or first_exclusive):
                    declaration.complain((option,), f"`{first}` and `{entry.key}` cannot share {thing}")
                    break

    def _needs(
        self, named: dict[str, list[str]], places: dict[tuple[str, Location], str]
    ) -> dict[str, tuple[str, ...]]:
        sizes = Counter(entry.group for entry in self._entries.values())
        links = sum(sizes[group] * sum(sizes.get(key, 1) for key in keys) for group, keys in named.items())
        if links > MAX_DEPENDENCIES:
            raise BadInput(f"{links:,} dependencies between resources, and a stack may have {MAX_DEPENDENCIES:,}")
        needs = {}
        for group, declaration in self._declarations.items():
            members = [
                member
                for key in named[group]
                for member in (self._declarations[key].entry_keys() if key in self._declarations else [key])
            ]
            for key in declaration.entry_keys():
                parents = [places[place] for place in declaration.kind.parents(self._specs[key]) if place in places]
                needs[key] = tuple(dict.fromkeys(members + parents))
        return needs
