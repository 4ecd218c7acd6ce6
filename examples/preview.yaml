# A VM and its name for one pull request, gone after eight hours. The managed zone exists already.
stack: pr-41
project: acme-dev
expires_after: 8h
resources:
  web:
    kind: gce_instance
    name: pr-41
    zone: europe-west1-b
    machine_type: e2-small
    tags: [http-server]
  www:
    kind: dns_record_set
    managed_zone: dev-zone
    name: pr-41.dev.example.com.
    type: A
    ttl: 60
    target: ${{ web.public_ip }}
