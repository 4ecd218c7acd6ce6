# The least that makes a VM. It gets debian-13 on an e2-medium, and no service account.
stack: first
project: acme-dev
resources:
  hello:
    kind: gce_instance
    zone: europe-west1-b
