#!/usr/bin/env bash
# A preview for one pull request: preview.sh plan|up|down NUMBER [COMMIT]
# It needs no state from an earlier job. With SETPOINT_STATE=firestore://PROJECT and SETPOINT_TEAM=previews,
# a deployment does the work, and the job can touch nothing but that team's stacks.
set -euo pipefail
stack="pr-$2"
manifest=("$(dirname "$0")/preview.yaml" --reclaim --var "name=$stack" --var "commit=${3:-unknown}")

case "$1" in
  plan) # Prints the comment for the pull request.
    setpoint plan "${manifest[@]}" --markdown
    ;;
  up) # Prints the VM's address.
    setpoint apply "${manifest[@]}" >&2
    setpoint explain "$stack.web" --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["outputs"]["public_ip"])'
    ;;
  down)
    # A new runner has to find the preview first. An edit that is blocked must not keep it from being destroyed.
    setpoint status "$stack" >/dev/null 2>&1 || setpoint apply "${manifest[@]}" || true
    setpoint destroy "$stack" --yes
    ;;
  *)
    echo "usage: $0 plan|up|down NUMBER [COMMIT]" >&2
    exit 2
    ;;
esac
