# After scripts/bootstrap.sh: gcloud beta builds submit --project=PROJECT
#
# Every step has the deployer's rights, so the images are pinned by digest and the packages by hash. The test suite and
# its tools are not pinned, and belong in CI (.ci/run).
steps:
  - id: bundle
    name: python:3.13.16-slim-trixie@sha256:70729b46c69b4f1e97c4822c1af3df53a1476cf5ddc6c087c0c10bc3a5678c2f
    args: [python, scripts/bundle.py, dist/functions.zip]
    timeout: 300s

  - id: check
    name: python:3.13.16-slim-trixie@sha256:70729b46c69b4f1e97c4822c1af3df53a1476cf5ddc6c087c0c10bc3a5678c2f
    args: [python, scripts/check_bundle.py, dist/functions.zip]
    timeout: 900s

  - id: apply
    name: hashicorp/terraform:1.15.5@sha256:15bf5a08b1fb9c9747c8ff01098aeeefb4aec9a6c24eb13e7661bdf9447e4aee
    dir: infra
    entrypoint: sh
    args: [../scripts/apply.sh, "${PROJECT_ID}"]

serviceAccount: projects/${PROJECT_ID}/serviceAccounts/setpoint-deployer@${PROJECT_ID}.iam.gserviceaccount.com
# scripts/apply.sh stops Terraform after two hours. The rest lets it finish what it has begun, and unlock the state.
timeout: 12600s

options:
  # A build with an account of its own cannot use the default log bucket.
  logging: CLOUD_LOGGING_ONLY
  env:
    - CHECKPOINT_DISABLE=1
    - TF_CLI_ARGS=-no-color
    - TF_IN_AUTOMATION=1
    - TF_INPUT=0
