#!/usr/bin/env bash
# Runs every check that needs a GPU. docs/gpu.md says what they are.
#
#   gpu-checks.sh [run] [PYTEST ARGUMENTS]      on this machine's GPU, from a checkout that is built or a packed folder
#   gpu-checks.sh rehearse [PYTEST ARGUMENTS]   the same with the CPU in the GPU's place, to try the checks themselves
#   gpu-checks.sh pack FOLDER                   make a folder that runs them on a machine with only Python's packages
#
# MUSTER_TEST_DATA names a folder that holds GLUE's mrpc/; a packed folder has its own.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${MUSTER_BUILD_DIR:-$root/build}
programs=(bin/muster-train bin/muster-check-collectives lib/libmuster_cuda.so tests/trainer_probe tests/trainer_test)
if [[ -d $root/.deps/venv ]]; then PATH=$root/.deps/venv/bin:$PATH; fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "error: $*" >&2
  exit 1
}

require_build_and_data() {
  for program in "${programs[@]}"; do
    [[ -f $build/$program ]] || fail "$build/$program is missing; run \`make build\` where nvcc is installed"
  done
  [[ -f ${MUSTER_TEST_DATA:-}/mrpc/train.tsv ]] || fail "set MUSTER_TEST_DATA to a folder that holds GLUE's mrpc/"
}

pack() {
  local folder=$1
  require_build_and_data
  [[ ! -e $folder ]] || fail "$folder already exists"

  mkdir -p "$scratch"/{bin,lib,tests,system}
  for program in "${programs[@]}"; do strip -o "$scratch/$program" "$build/$program"; done
  # The system's libraries, without the C library. LibTorch's and NVIDIA's come with the other machine's torch.
  ldd "$build"/bin/muster-{train,check-collectives} "$build/tests/trainer_test" | awk '$2 == "=>" {print $3}' |
    sort -u | grep -E '^(/usr)?/lib' | grep -vE '/lib(c|m|dl|rt|pthread|resolv)\.so' | xargs cp -L -t "$scratch/system"

  mkdir -p "$folder/data"
  cp -rL "$MUSTER_TEST_DATA/mrpc" "$folder/data"
  (cd "$root" && tar -c scripts/gpu-checks.sh pyproject.toml tests/{.,collectives,support,trainer}/*.py \
    --ignore-failed-read) | tar -x -C "$folder"
  python3 - "$scratch/minilm" <<'PYTHON'
import sys

from transformers import AutoModel, AutoTokenizer

name = "sentence-transformers/all-MiniLM-L6-v2"
AutoModel.from_pretrained(name).half().save_pretrained(sys.argv[1])
AutoTokenizer.from_pretrained(name).save_pretrained(sys.argv[1])
PYTHON
  XZ_OPT=-T0 tar -cJf "$folder/packed.tar.xz" -C "$scratch" .
  echo "Packed $(du -sm "$folder" | cut -f1) MiB. On the GPU machine, run scripts/gpu-checks.sh in $folder."
}

unpack() {
  python3 -m tarfile --extract "$root/packed.tar.xz" "$scratch"
  build=$scratch
  local torch
  torch=$(python3 -c 'import torch; print(torch.__path__[0])')
  MUSTER_TEST_LIBRARY_PATH=$(printf '%s:' "$torch/lib" "$torch"/../nvidia/*/lib)$scratch/system
  # The driver may be found only through the caller's path.
  export MUSTER_TEST_LIBRARY_PATH=$MUSTER_TEST_LIBRARY_PATH${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export MUSTER_TEST_DATA=$root/data MUSTER_TEST_MINILM=$scratch/minilm HF_HUB_OFFLINE=1
}

check() {
  local device=$1 status=0
  shift
  if [[ -f $root/packed.tar.xz ]]; then unpack; fi
  require_build_and_data
  if [[ $device == Gpu ]]; then
    python3 -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)' 2>/dev/null ||
      fail "python3's torch finds no GPU"
  else
    export MUSTER_TEST_REHEARSAL=1
  fi
  # Both suites run even if the first fails: time on a GPU is scarce.
  LD_LIBRARY_PATH=${MUSTER_TEST_LIBRARY_PATH:-${LD_LIBRARY_PATH:-}} "$build/tests/trainer_test" \
    --gtest_filter="*/$device" || status=1
  MUSTER_BUILD_DIR=$build python3 -m pytest -v -s -p no:cacheprovider \
    "$root"/tests/{trainer,collectives}/test_gpu.py "$@" || status=1
  return $status
}

case ${1:-run} in
  run) check Gpu "${@:2}" ;;
  rehearse) check Cpu "${@:2}" ;;
  pack) pack "${2:?usage: gpu-checks.sh pack FOLDER}" ;;
  -*) check Gpu "$@" ;;
  *) fail "usage: gpu-checks.sh [run | rehearse | pack FOLDER]" ;;
esac
