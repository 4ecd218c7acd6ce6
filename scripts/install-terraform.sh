#!/usr/bin/env bash
# Installs Terraform, tflint and the Google provider from conda-forge, where tests/support/terraform.py looks.
set -euo pipefail

home=${TERRAFORM_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/setpoint/terraform}
packages=(terraform=1.15 tflint=0.62 terraform-provider-google=7.33)

[[ $(cat "$home/installed" 2>/dev/null) == "${packages[*]}" ]] && exit

if ! command -v micromamba >/dev/null; then
  echo "install-terraform: this needs micromamba" >&2
  exit 1
fi
verb=create
[[ -d $home/conda-meta ]] && verb=install
micromamba "$verb" --yes --quiet --prefix "$home" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$home/installed"
