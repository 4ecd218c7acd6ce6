# A GKE cluster that has no nodes at night or at weekends.
stack: staging
project: acme-dev
schedule:
  timezone: Europe/Berlin
  start: "0 7 * * mon-fri"
  stop: "0 20 * * mon-fri"
resources:
  staging:
    kind: gke_cluster
    location: europe-west1-b
    node_pools:
      - name: web
        node_count: 3
      - name: batch
        config: {spot: true}
        autoscaling: {enabled: true, min_node_count: 1, max_node_count: 5}
