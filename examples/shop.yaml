stack: shop-dev
project: acme-dev
zone: europe-west1-b
resources:
  domain:
    kind: dns_managed_zone
    name: dev-zone
    dns_name: dev.example.com.
  db:
    kind: gce_instance
    external_ip: none
  web:
    kind: gce_instance
    instance_names: [web-1, web-2]
    machine_type: e2-small
    metadata:
      db-host: ${{ db.private_ip }}
  www:
    kind: dns_record_set
    managed_zone: ${{ domain.name }}
    name: www.dev.example.com.
    type: A
    ttl: 60
    target:
      - ${{ web.public_ip }}
