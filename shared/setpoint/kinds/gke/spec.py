"""The options of a `gke_cluster`: a few of Setpoint's own, and every writable field of the API's `Cluster`."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, ValidationError, create_model, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails

from setpoint.kinds.gke import pool_tasks, rules, schema
from setpoint.kinds.gke.reading import NO_TPU, OUTPUT_ONLY, Reader
from setpoint.kinds.google_options import CREDENTIAL_OPTIONS, Labels, Project
from setpoint.model.errors import BadInput, Problem
from setpoint.model.kind import Json
from setpoint.model.options.values import Options, matching

_SET_BY_GOOGLE = schema.output_only(schema.CLUSTER) - {"location", "zone"}
_SETTINGS = [
    name for name in schema.fields(schema.CLUSTER) if name not in {*_SET_BY_GOOGLE, "name", "location", "zone"}
]

ALIASES = {"zone": "location", "nodeLocations": "locations", "node_locations": "locations"} | {
    to_camel(name): name for name in _SETTINGS if "_" in name
}


class ClusterSpec(Options):
    """The options that are written out. `FULL_SPEC` adds the rest."""

    refused: ClassVar[Mapping[str, str]] = (
        CREDENTIAL_OPTIONS | dict.fromkeys(_SET_BY_GOOGLE, OUTPUT_ONLY) | {"tpu_ipv4_cidr_block": NO_TPU}
    )

    project: Project = Field(description="The project's id; the stack's by default.")
    location: Annotated[
        str, matching(r"[a-z]+(-[a-z]+)+[0-9]+(-[a-z])?", "write a region or a zone, such as europe-west1-b")
    ] = Field(description="A zone or a region; the stack's `zone` by default.")
    name: Annotated[str, matching(rules.NAME, rules.NAME_RULE)] = Field(
        description="The cluster's name; the key by default."
    )
    resource_labels: Labels | None = Field(None, description="Labels that others added survive.")
    kubectl_path: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="A kubeconfig to which `setpoint apply` adds the cluster."
    )
    kubectl_context: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="The name of its context there; the cluster's by default."
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        options, problems = pool_tasks.without_arguments(values)
        try:
            spec = super().parse(options)
        except BadInput as error:
            raise BadInput([*problems, *error.problems]) from None
        if problems:
            raise BadInput(problems)
        return spec

    def settings(self) -> Json:
        """The declared fields of the API's `Cluster`, as a copy."""
        return self.model_dump(include=set(_SETTINGS), exclude_none=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _raise(rules.problems(self.settings()))
        return self


def _raise(problems: Iterable[Problem]) -> None:
    """Pydantic puts the option's own name in front of each path."""
    details = [
        InitErrorDetails(type="value_error", loc=problem.path, input=None, ctx={"error": problem.message})
        for problem in problems
    ]
    if details:
        raise ValidationError.from_exception_data("gke_cluster", details)


def _option(name: str) -> Any:
    def read(value: object) -> Any:
        reader = Reader()
        setting = reader.setting(schema.CLUSTER, name, value)
        _raise(reader.problems)
        return setting

    return Annotated[Any, AfterValidator(read)], None


FULL_SPEC: type[ClusterSpec] = create_model(
    "FullClusterSpec",
    __base__=ClusterSpec,
    **{name: _option(name) for name in _SETTINGS if name not in ClusterSpec.model_fields},
)
