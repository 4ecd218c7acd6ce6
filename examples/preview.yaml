# A VM and its name for one pull request, gone after eight hours. The managed zone exists already.
stack: ${{ vars.name }}
project: acme-dev
vars: {name: pr-41, commit: unknown}
expires_after: 8h
allow: [restart]
resources:
  web:
    kind: gce_instance
    name: ${{ vars.name }}
    zone: europe-west1-b
    machine_type: e2-small
    tags: [http-server]
    metadata:
      commit: ${{ vars.commit }}
  www:
    kind: dns_record_set
    managed_zone: dev-zone
    name: ${{ vars.name }}.dev.example.com.
    type: A
    ttl: 60
    target: ${{ web.public_ip }}
