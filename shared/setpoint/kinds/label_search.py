"""A selector's search: what it asks for, and which of a project's resources that matches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from setpoint.model.errors import CloudError
from setpoint.model.kind import Json, Location

LabelChoices = Mapping[str, Sequence[str]]
ANY_VALUE = "*"
"""Under `except`, matches a label whatever its value is. No real label can have this value."""


@dataclass(frozen=True)
class Candidate:
    name: str
    place: str
    """Its zone or region."""
    labels: Mapping[str, str]
    unfit: str | None = None
    """Why it cannot be stopped. It is then skipped, or every stop would fail."""


@dataclass(frozen=True)
class Query:
    """A search reads only a `Location`, so all of this is kept in one."""

    projects: Sequence[str]
    labels: LabelChoices
    places: Sequence[str]
    except_labels: LabelChoices
    except_names: Sequence[str]

    def location(self) -> Location:
        """Stored selectors hold this spelling. None of `=|,@!` can occur in a label, a place or a name."""
        name = f"{_spelled(self.labels)}@{_joined(self.places)}".rstrip("@")
        exceptions = f"!{_spelled(self.except_labels)}!{_joined(self.except_names)}".rstrip("!")
        return Location(_joined(self.projects), name + exceptions)

    @classmethod
    def at(cls, location: Location) -> Self:
        wanted, except_labels, except_names = [*location.name.split("!"), "", ""][:3]
        labels, _, places = wanted.partition("@")
        return cls(_split(location.scope), _read(labels), _split(places), _read(except_labels), _split(except_names))

    def matches(self, project: str, candidate: Candidate) -> bool:
        labels, place, name = candidate.labels, candidate.place, candidate.name
        if self.places and not {place, place.rpartition("-")[0]} & set(self.places):
            return False
        if any(key in labels and {labels[key], ANY_VALUE} & set(values) for key, values in self.except_labels.items()):
            return False
        spellings = {name, f"{place}/{name}", f"{project}/{name}", f"{project}/{place}/{name}"}
        return spellings.isdisjoint(self.except_names) and all(
            labels.get(key) in values for key, values in self.labels.items()
        )


def _joined(words: Iterable[str], separator: str = ",") -> str:
    return separator.join(sorted(set(words)))


def _split(text: str) -> list[str]:
    return text.split(",") if text else []


def _spelled(labels: LabelChoices) -> str:
    return ",".join(f"{key}={_joined(labels[key], '|')}" for key in sorted(labels))


def _read(text: str) -> LabelChoices:
    return {key: values.split("|") for key, values in (pair.split("=") for pair in _split(text))}


class LabelSearch(ABC):
    """A selector's `Api`."""

    @abstractmethod
    def candidates(self, project: str, query: Query) -> Iterable[Candidate]:
        """At least those that match. Raises rather than leave any out."""

    def read(self, location: Location) -> Json:
        """`found` has a name, a place and a project for each match."""
        query, found, skipped = Query.at(location), set(), set()
        several = len(query.projects) > 1
        for project in query.projects:
            try:
                matches = [each for each in self.candidates(project, query) if query.matches(project, each)]
            except CloudError as error:
                raise CloudError(error.fault, f"in {project}: {error}" if several else str(error)) from error
            prefix = f"{project}/" if several else ""
            found |= {(each.name, each.place, project) for each in matches if not each.unfit}
            skipped |= {f"{prefix}{each.name} ({each.unfit})" for each in matches if each.unfit}
        return {"found": sorted(found), "skipped": sorted(skipped), "several_projects": several}
