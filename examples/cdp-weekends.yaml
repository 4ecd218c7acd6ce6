# An existing CDP environment that is off at weekends, and ready on Monday at 07:00.
stack: analytics
schedule:
  timezone: Europe/Berlin
  stop: "0 20 * * fri"
  start: "0 7 * * mon"
  lead: 50m                # its start takes about 40 minutes
resources:
  analytics:
    kind: cdp_environment
    manage: power
