# Every VM labelled env=dev sleeps at night, at weekends and on German public holidays.
stack: dev-vms
project: acme-dev
schedule:
  timezone: Europe/Berlin
  start: "0 8 * * mon-fri"
  stop: "0 19 * * *"       # every day, for those that someone starts by hand at the weekend
  holidays: DE
resources:
  dev:
    kind: gce_selector
    labels: {env: dev}
