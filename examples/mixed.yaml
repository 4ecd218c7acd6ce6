stack: shop-dev
project: acme-dev
zone: europe-west1-b
resources:
  domain:
    kind: dns_managed_zone
    name: dev-zone
    dns_name: dev.example.com.
  analytics:
    kind: cdp_environment
    cloud: gcp
    region: europe-west1
    credential: acme-gcp
    log_location: gs://acme-logs/analytics
    log_identity: cdp-logs@acme-dev.iam.gserviceaccount.com
    public_key_text: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample
    public_ip: false
    vpc_id: default
    subnet_ids: [default]
  apps:
    kind: gke_cluster
    depends_on: [analytics]
    node_pools:
      - {name: main, node_count: 2}
  web:
    kind: gce_instance
    instance_names: [web-1, web-2]
    machine_type: e2-small
    metadata:
      api-server: ${{ apps.endpoint }}
  www:
    kind: dns_record_set
    managed_zone: ${{ domain.name }}
    name: www.dev.example.com.
    type: A
    ttl: 60
    target: ${{ web.public_ip }}
  k8s:
    kind: dns_record_set
    managed_zone: ${{ domain.name }}
    name: k8s.dev.example.com.
    type: A
    target: ${{ apps.endpoint }}
  ipa:
    kind: dns_record_set
    managed_zone: ${{ domain.name }}
    name: ipa.dev.example.com.
    type: A
    target: ${{ analytics.freeipa.server_ip }}
