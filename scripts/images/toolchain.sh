#!/usr/bin/env bash
# Runs scripts/setup.sh in one of the Dockerfile's build stages.
#
# usage: toolchain.sh PART...
set -euo pipefail

if [[ -s /run/secrets/pip-cert ]]; then export PIP_CERT=/run/secrets/pip-cert; fi
PIP_NO_CACHE_DIR=1 exec "$(dirname "$0")/../setup.sh" "$@"
