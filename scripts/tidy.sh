#!/usr/bin/env bash
# Runs clang-tidy on one source file, unless the very same inputs have passed before: the file, every header that it
# includes, its flags, the settings and clang-tidy's version. Passes are kept in ~/.cache/muster/clang-tidy.
#
# usage: scripts/tidy.sh FILE   (its path from the repository's root)
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
cd "$ROOT"

file=${1:?usage: scripts/tidy.sh FILE}
build='build-lint'
passes=${XDG_CACHE_HOME:-$HOME/.cache}/muster/clang-tidy

# Prints each of the file's compile commands, then the checksum of everything that the command reads.
compiler_inputs() {
  local command
  while IFS= read -r command; do
    echo "$command"
    # The compiler lists them as a Makefile rule. Without -o it leaves the object file alone.
    (cd $build && sh -c "$(sed -E 's/ -o [^ ]+ / /' <<<"$command") -M -MT ''" | sed 's/^://; s/\\$//' | xargs sha256sum)
  done <<<"$commands"
}

commands=$(jq --raw-output --arg file "$ROOT/$file" '.[] | select(.file == $file) | .command' $build/compile_commands.json)
if [[ -z $commands ]]; then
  say "$file is not part of this build, so clang-tidy skips it"
  exit
fi

inputs=$(cat scripts/tidy.sh && clang-tidy --version && clang-tidy -p $build --dump-config "$file" && compiler_inputs)
# Without the checkout's own path, a second clone shares the passes.
key=$(sha256sum <<<"${inputs//"$ROOT"/}" | cut -d' ' -f1)
[[ ! -e $passes/$key ]] || exit 0

if ! findings=$(clang-tidy -p $build --quiet "$file" 2>&1); then
  say "$findings"
  exit 1
fi
mkdir -p "$passes"
touch "$passes/$key"
