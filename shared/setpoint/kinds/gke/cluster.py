"""The `gke_cluster` kind."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import TypeAdapter

from setpoint.kinds.declared import from_api
from setpoint.kinds.gke import (
    addresses,
    billed,
    compare_cluster,
    compare_pools,
    creation,
    declared,
    export,
    handover,
    live,
    schema,
    shapes,
    sleep,
)
from setpoint.kinds.gke.outputs import REFERABLE, outputs
from setpoint.kinds.gke.permissions import PERMISSIONS
from setpoint.kinds.gke.spec import ALIASES, FULL_SPEC, ClusterSpec
from setpoint.model.kind import (
    MARK_LABEL,
    Action,
    Change,
    Export,
    Handover,
    Json,
    Kind,
    Location,
    Observed,
    Power,
    Subject,
)
from setpoint.model.machines import Machines
from setpoint.model.manifest.references import dig, without_references
from setpoint.model.options.shapes import Option


class Cluster(Kind[ClusterSpec]):
    name = "gke_cluster"
    family = "gke"
    permissions = PERMISSIONS
    power_permissions = ("container.clusters.update",)
    spec = FULL_SPEC
    identity = ("project", "location", "name")
    switches = ("kubectl_path", "kubectl_context")
    live = (*switches, *filter(compare_cluster.is_live, FULL_SPEC.model_fields))
    masked = ("metadata",)
    text_maps = ("labels", "resource_labels", "metadata")
    outputs = REFERABLE
    aliases = ALIASES
    inherits = ("project", "zone")
    timeout = 2 * 3600
    powered = True
    billed_asleep = "the cluster fee, persistent volumes and load balancers"
    wakes_from_memo = True
    trusts = ("master_authorized_networks_config", "control_plane_endpoints_config")
    scope_options = ("project", "location")
    columns = ("name", "location", "status", "power", "current_master_version", "current_node_count", "endpoint")
    highlights = ("power", "endpoint", "cluster_error", "pool_errors")

    def default_account(self, options: Mapping[str, Any]) -> list[str]:
        """Each pool has an account of its own, and so have those that GKE makes by itself."""
        given = from_api(dict(options))
        pools, scaler = given.get("node_pools"), given.get("autoscaling")
        autopilot = _is_true(dig(given, "autopilot.enabled"))
        if autopilot or _is_true(dig(scaler, "enable_node_autoprovisioning")):
            if not dig(scaler, "autoprovisioning_node_pool_defaults.service_account"):
                return ["autoscaling"]
            if autopilot:
                return []
        if isinstance(pools, list) and pools:
            return [] if all(dig(pool, "config.service_account") for pool in pools) else ["node_pools"]
        return [] if dig(given, "node_config.service_account") else ["node_config"]

    def locate(self, spec: ClusterSpec) -> Location:
        return Location(f"{spec.project}/{spec.location}", spec.name)

    def needs(self, spec: ClusterSpec) -> list[tuple[str, Location]]:
        network, subnetwork = (getattr(spec, option) for option in ("network", "subnetwork"))
        path = addresses.network_path(network or "default", spec.project)
        found = [("gce_network", Location(path[0], path[-1]))] if network else []
        if subnetwork:
            project, _, region, _, name = addresses.subnetwork_path(
                subnetwork, path[0], addresses.region_of(spec.location)
            )
            found.append(("gce_subnetwork", Location(f"{project}/{region}", name)))
        return found

    def observe(self, raw: Json, memo: Json) -> Observed:
        return Observed(
            raw,
            outputs(raw),
            uid=raw.get("id"),
            mark=raw.get("resource_labels", {}).get(MARK_LABEL),
            power="off" if live.is_dormant(raw) else "on",
            busy=live.transition(raw),
            broken=live.breakage(raw),
            ephemeral=("endpoint",),
        )

    def create(self, subject: Subject[ClusterSpec]) -> list[Action]:
        return [creation.create(subject)]

    def compare(self, subject: Subject[ClusterSpec], observed: Observed) -> list[Change]:
        cluster, saved = observed.raw, subject.memo
        subject = sleep.updated(subject, cluster)
        asleep = sleep.is_asleep(subject, cluster) or sleep.is_emptied(subject, cluster)
        # The cluster comes first: a pool may need its version, or one of its features.
        found = compare_cluster.changes(subject, cluster, asleep) + compare_pools.changes(subject, cluster, not asleep)
        found = [replace(each, action=each.action and _taking_nodes(each.action, cluster)) for each in found]
        if saved and not subject.memo:
            # Left in place, a void memo would count again once an edit emptied a pool or switched its autoscaler off.
            return [replace(each, action=each.action and replace(each.action, memo={})) for each in found]
        return found

    def delete(self, subject: Subject[ClusterSpec], observed: Observed) -> list[Action]:
        name, pools = subject.spec.name, [] if live.is_autopilot(observed.raw) else [*live.pools(observed.raw)]
        loses = [f"every workload and other Kubernetes object in {name}", "its endpoint and its certificates"]
        loses += [f"the nodes of the pool {pool}, with their local data" for pool in pools]
        action = Action("delete", f"delete cluster {name}", "delete_cluster", drops=("endpoint",), loses=tuple(loses))
        return [_taking_nodes(action, observed.raw)]

    def hand_over(self, subject: Subject[ClusterSpec], observed: Observed) -> Handover:
        return handover.hand_over(subject, observed.raw)

    def export(self, observed: Observed) -> Export:
        return export.export(observed.raw)

    def options(self) -> dict[str, Option]:
        api = shapes.options(schema.CLUSTER)
        return {name: own if name in ClusterSpec.model_fields else api[name] for name, own in super().options().items()}

    def power(self, subject: Subject[ClusterSpec], observed: Observed, want: Power) -> list[Action]:
        if observed.broken and not subject.memo and not live.has_nodes(observed.raw):
            return []  # As after a failed creation: there is nothing to stop, and nothing to bring back.
        subject = sleep.updated(subject, observed.raw)
        return sleep.start(subject, observed.raw) if want == "on" else sleep.stop(subject, observed.raw)

    def lost_at_stop(self, options: Json, raw: Json | None) -> tuple[str, ...]:
        return sleep.lost_at_stop(self.spec.parse(without_references(options)), raw)

    def machines(self, observed: Observed, memo: Json) -> tuple[Machines, ...]:
        return billed.machines(observed.raw, memo)

    def declared_machines(self, spec: ClusterSpec) -> tuple[Machines, ...]:
        return billed.declared_machines(spec)

    def sleeps_singly(self, observed: Observed) -> bool:
        return not (live.is_autopilot(observed.raw) or observed.broken)

    def reached(self, memo: Json, power: Power) -> Json:
        return sleep.reached(memo, power)

    def remember(self, spec: ClusterSpec, remembered: Json, moment: Literal["create", "update", "ready"]) -> Json:
        return declared.remember(spec, remembered if moment == "update" else {})


def _taking_nodes(action: Action, cluster: Json) -> Action:
    """Deleting a cluster or a pool deletes the instance groups that hold its nodes."""
    if action.call not in ("delete_cluster", "delete_node_pool"):
        return action
    pools = [pool for pool in cluster.get("node_pools", ()) if action.args.get("pool") in (None, pool["name"])]
    paths = (addresses.below_projects(url) for pool in pools for url in pool.get("instance_group_urls", ()))
    takes = tuple(("gce_instance_group", Location(f"{path[0]}/{path[2]}", path[-1])) for path in paths)
    return replace(action, takes=takes)


def _is_true(text: object) -> bool:
    """Options are text until a spec reads them. A reference counts as false until its value is known."""
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValueError:
        return False
