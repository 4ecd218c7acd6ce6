# VMs that an Ansible playbook made. Under `kind` stand the arguments of its `gce` task, less the credentials.
stack: legacy
resources:
  app:
    kind: gce_instance
    project_id: acme-dev
    zone: europe-west1-b
    instance_names: app-1,app-2
    machine_type: e2-small
    image: debian-12
    tags: http-server,ssh
    metadata: '{"role": "app"}'
    state: present
