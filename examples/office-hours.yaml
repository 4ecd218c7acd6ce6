# A stack that runs on working days only, and is put right if someone changes it.
stack: shop-staging
project: acme-dev
zone: europe-west1-b
schedule:
  timezone: Europe/Berlin
  start: "0 8 * * mon-fri"
  stop: "0 19 * * mon-fri"
  holidays: DE
resources:
  db:
    kind: gce_instance
    labels: {team: shop}
  web:
    kind: gce_instance
    depends_on: [db]
    spot: true
  bastion:
    kind: gce_instance
    machine_type: e2-micro
    state: started
