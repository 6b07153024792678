#!/usr/bin/env bash
# Prints how many compilers to run at once: one a core, as far as each can have 2 GiB. MUSTER_JOBS overrides it.
set -euo pipefail

cores=$(nproc)
fitting=$(awk '$1 == "MemAvailable:" { print int($2 / (2 * 1024 * 1024)) }' /proc/meminfo)
echo "${MUSTER_JOBS:-$((fitting < 1 ? 1 : fitting < cores ? fitting : cores))}"
