#!/usr/bin/env bash
# Compiles an image's programs in one of the Dockerfile's build stages, and leaves its files in /staged.
#
# usage: compile.sh IMAGE
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../common.sh"
cd "$ROOT"
export CCACHE_DIR=/ccache

options=(-DMUSTER_TESTS=OFF)
programs=(muster-agent muster-check-collectives muster-transfer muster-train)
case $1 in
  operator) options+=(-DMUSTER_TRAINER=OFF) programs=(muster-agent muster-transfer muster-operator) ;;
  runtime-cuda12) options+=('-DCMAKE_CUDA_ARCHITECTURES=70-real;75-real;80-real;90') ;;
esac
cmake --preset default "${options[@]}"
cmake --build --preset default --parallel "$(scripts/jobs.sh)" --target "${programs[@]}"
scripts/images/stage.sh "$1" build /staged
rm -r build
