#!/usr/bin/env bash
# A preview for one pull request: preview.sh plan|up|down NUMBER [COMMIT]
# It needs no state from an earlier job. With SETPOINT_STATE=firestore://PROJECT and SETPOINT_TEAM=previews,
# a deployment does the work, and the job can touch nothing but that team's stacks.
set -euo pipefail

usage() {
  echo "usage: $0 plan|up|down NUMBER [COMMIT]" >&2
  exit 2
}
[[ ${2:-} ]] || usage
stack="pr-$2"
hours=8
manifest=("$(dirname "$0")/preview.yaml" --reclaim)
manifest+=(--var "name=$stack" --var "commit=${3:-unknown}" --var "lifetime=${hours}h")

# Reads Setpoint's JSON report from standard input, and prints a Python expression over its resources, by key.
query() {
  python3 -c '
import json, sys, time
from datetime import datetime
report = json.load(sys.stdin)
resources = {resource["key"]: resource for resource in report["resources"]}
print('"$1"')'
}

up() {
  local report is_new seconds_left
  report=$(setpoint apply "${manifest[@]}" --json) || {
    echo "$report" >&2
    exit 1
  }
  is_new=$(query '"create" in resources["web"]["actions"]' <<<"$report")

  # An apply leaves a running countdown alone, so add the time that has been used up.
  seconds_left=$(setpoint status "$stack" --json |
    query 'int(datetime.fromisoformat(report["expires_at"]).timestamp() - time.time())')
  if ((seconds_left < hours * 3600)); then
    setpoint extend "$stack" --for "$((hours * 3600 - seconds_left))s" >&2
  fi

  # The startup script deploys the commit, and runs only when the VM boots.
  if [[ $is_new == False ]]; then
    setpoint stop "$stack" >&2
    setpoint start "$stack" >&2
  fi

  report=$(setpoint status "$stack" --json)
  query '"The preview is at http://%s/" % resources["www"]["outputs"]["name"].rstrip(".")' <<<"$report" >&2
  query 'resources["web"]["outputs"]["public_ip"]' <<<"$report"
}

down() {
  local status=0 is_missing
  setpoint status "$stack" >/dev/null 2>&1 || status=$?
  if ((status == 2)); then
    # This state does not know the stack, so look in the cloud. A plan also exits with 1 for an edit that is blocked.
    is_missing=$({ setpoint plan "${manifest[@]}" --json || true; } | query 'resources["web"]["actions"] == ["create"]')
    if [[ $is_missing == True ]]; then
      echo "$stack has no VM, so there is nothing to delete." >&2
      return
    fi
    # The apply reclaims what an earlier job made. An edit that is blocked must not prevent the deletion.
    setpoint apply "${manifest[@]}" || true
  fi
  setpoint destroy "$stack" --yes
}

case "$1" in
  plan) setpoint plan "${manifest[@]}" --markdown ;; # Prints the comment for the pull request.
  up) up ;;                                          # Prints the VM's address, and logs the preview's URL.
  down) down ;;
  *) usage ;;
esac
