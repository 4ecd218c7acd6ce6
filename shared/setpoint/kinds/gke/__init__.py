"""Google Kubernetes Engine: clusters with their node pools."""

KINDS = {
    "gke_cluster": ("cluster:Cluster", "api:ClusterApi"),
    "gke_selector": ("selector:ClusterSelector", "selector_api:ClusterSearch"),
}
