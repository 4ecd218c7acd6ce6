# A VM and its name for one pull request, gone eight hours after the last push. The managed zone exists already.
stack: ${{ vars.name }}
project: acme-dev
vars: {name: pr-41, commit: unknown, lifetime: 8h}
expires_after: ${{ vars.lifetime }}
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
      # This runs at every boot. It serves the commit's id; put your own deployment in its place.
      startup-script: |
        #!/bin/sh
        mkdir -p /srv/preview
        curl -fsS -H 'Metadata-Flavor: Google' -o /srv/preview/index.html \
          http://metadata.google.internal/computeMetadata/v1/instance/attributes/commit
        systemd-run python3 -m http.server --directory /srv/preview 80
  www:
    kind: dns_record_set
    managed_zone: dev-zone
    name: ${{ vars.name }}.dev.example.com.
    type: A
    ttl: 60
    target: ${{ web.public_ip }}
