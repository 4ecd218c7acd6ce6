"""The search behind `sql_selector`. Its matches are started and stopped as `sql_instance`s."""

from setpoint.kinds.connection import Connection
from setpoint.kinds.label_search import Candidate, LabelSearch, Query
from setpoint.kinds.sql import live
from setpoint.kinds.sql.api import SqlApi
from setpoint.model.kind import Json


class SqlSearch(LabelSearch):
    def __init__(self, connection: Connection) -> None:
        self._api = SqlApi(connection)

    def candidates(self, project: str, query: Query) -> list[Candidate]:
        instances = self._api.read_all(project).values()
        return [Candidate(each["name"], each.get("region", ""), live.labels(each), _unfit(each)) for each in instances]


def _unfit(instance: Json) -> str | None:
    # Google may refuse to stop a primary that has replicas. One that is declared by name is tried all the same.
    if instance.get("replicaNames") and live.power(instance) == "on":
        return "it has replicas"
    return live.why_unstoppable(instance) or (instance["state"] if live.breakage(instance) else None)
