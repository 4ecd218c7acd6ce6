# After scripts/bootstrap.sh: gcloud builds submit --project=PROJECT
steps:
  - id: check
    name: python:3.11
    args: [make, check]

  # The tests that need Google's emulators or Terraform are skipped here. .ci/run runs them all.
  - id: test
    name: python:3.11
    args: [make, test]

  - id: bundle
    name: python:3.11
    args: [python, scripts/bundle.py]

  - id: init
    name: hashicorp/terraform:1.15.5
    dir: infra
    args: [init, "-backend-config=bucket=${PROJECT_ID}-setpoint-terraform"]

  - id: apply
    name: hashicorp/terraform:1.15.5
    dir: infra
    args:
      - apply
      - -auto-approve
      - -lock-timeout=15m
      - -var=project=${PROJECT_ID}
      - -var-file=settings/${PROJECT_ID}.tfvars

serviceAccount: projects/${PROJECT_ID}/serviceAccounts/setpoint-deployer@${PROJECT_ID}.iam.gserviceaccount.com
timeout: 3600s

options:
  # A build with an account of its own cannot use the default log bucket.
  logging: CLOUD_LOGGING_ONLY
  env:
    - CHECKPOINT_DISABLE=1
    - TF_CLI_ARGS=-no-color
    - TF_IN_AUTOMATION=1
    - TF_INPUT=0
