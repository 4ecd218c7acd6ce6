"""Cloudera CDP environments, Data Lakes and Data Hubs."""

KINDS = {
    "cdp_environment": ("environment:Environment", "api:EnvironmentApi"),
    "cdp_datalake": ("cluster.lake:Lake", "cluster.lake_api:LakeApi"),
    "cdp_datahub": ("cluster.hub:Hub", "cluster.hub_api:HubApi"),
}
