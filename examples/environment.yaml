# A private environment, from the network up. The database and the instance group exist already.
stack: shop-${{ vars.env }}
project: acme-${{ vars.env }}    # a project for each environment, so that their names cannot collide
zone: europe-west1-b
vars: {env: dev}
schedule: {timezone: Europe/Berlin, start: "0 8 * * mon-fri", stop: "0 19 * * mon-fri"}
resources:
  net:
    kind: gce_network
    auto_create_subnetworks: false
  sub:
    kind: gce_subnetwork
    network: net    # what a resource names, it depends on
    ip_cidr_range: 10.20.0.0/24
    private_ip_google_access: true
    secondary_ip_ranges:
      - {range_name: pods, ip_cidr_range: 10.24.0.0/16}
      - {range_name: services, ip_cidr_range: 10.25.0.0/20}
  outbound:
    kind: gce_address
  router:
    kind: gce_router
    network: net
    nats:
      - {name: out, nat_ips: [outbound]}
  internal:
    kind: gce_firewall
    network: net
    source_ranges: [10.20.0.0/24, 10.24.0.0/16]
    allowed:
      - {ip_protocol: tcp, ports: [6379, 8080]}
  data:
    kind: gce_disk
    size_gb: 50

  db:
    kind: sql_instance
    name: shop-db
  cache:
    kind: gce_instance
    machine_type: e2-small
    network: net
    subnetwork: sub
    external_ip: none
    disks:
      - {boot: true, auto_delete: true, initialize_params: {source_image: projects/debian-cloud/global/images/family/debian-13}}
      - {source: data, mode: READ_WRITE}
    depends_on: [router]    # its startup script needs the way out
    ready_when: booted
    metadata:
      startup-script: apt-get install -y redis-server
  web:
    kind: gce_instance
    machine_type: e2-small
    network: net
    subnetwork: sub
    external_ip: none
    depends_on: [db, cache]
  workers:
    kind: gce_instance_group
    name: shop-workers
    depends_on: [web]
  apps:
    kind: gke_cluster
    network: net
    subnetwork: sub
    ip_allocation_policy:
      use_ip_aliases: true
      cluster_secondary_range_name: pods
      services_secondary_range_name: services
    node_pools:
      - {name: main, node_count: 2}
    depends_on: [db]

  domain:
    kind: dns_managed_zone
    name: shop-internal
    dns_name: shop.internal.
    visibility: private
    private_visibility_config:
      networks:
        - network_url: ${{ net.self_link }}
  www:
    kind: dns_record_set
    managed_zone: shop-internal
    name: www.shop.internal.
    type: A
    target: ${{ web.private_ip }}
