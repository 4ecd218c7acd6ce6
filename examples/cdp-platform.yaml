# A CDP environment with its Data Lake and two Data Hubs. It runs on weekdays, and `reports` only during office hours.
stack: platform
schedule:
  timezone: Europe/Berlin
  start: "0 6 * * mon-fri"
  stop: "0 21 * * mon-fri"
resources:
  platform:
    kind: cdp_environment
    cloud: aws
    region: eu-west-1
    credential: acme-aws
    log_location: s3a://acme-logs/platform
    log_identity: arn:aws:iam::123456789012:instance-profile/cdp-logs
    public_key_id: acme-key
    vpc_id: vpc-0a1b2c3d
    subnet_ids: [subnet-0a1, subnet-0b2, subnet-0c3]
    inbound_cidr: 10.0.0.0/8

  platform-lake:
    kind: cdp_datalake
    environment: platform
    instance_profile: arn:aws:iam::123456789012:instance-profile/cdp-idbroker
    storage: s3a://acme-data/platform
    runtime: 7.3.1
    scale: LIGHT_DUTY

  pipelines:
    kind: cdp_datahub
    environment: platform
    definition: 7.3.1 - Data Engineering for AWS

  reports:
    kind: cdp_datahub
    environment: platform
    definition: 7.3.1 - Data Mart for AWS
    schedule:
      timezone: Europe/Berlin
      start: "0 9 * * mon-fri"
      stop: "0 17 * * mon-fri"
