"""The kinds `cdp_datalake` and `cdp_datahub`. CDP calls both clusters, and they share most of their life."""
