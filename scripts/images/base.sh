#!/usr/bin/env bash
# Writes the files of a small base image, made from the packages of this machine's distribution.
#
# usage: base.sh ARCHIVE
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../common.sh"
# shellcheck source=/dev/null
source /etc/os-release

archive=$1
# Without the hook, apt merges /usr with a package that brings all of Perl.
options=(--variant apt --format tar --hook-dir /usr/share/mmdebstrap/hooks/maybe-merged-usr --dpkgopt force-unsafe-io)
for folder in doc info locale man; do options+=(--dpkgopt "path-exclude=/usr/share/$folder/*"); done
options+=(--dpkgopt 'path-include=/usr/share/doc/*/copyright')
# mmdebstrap copies these two from the machine.
# shellcheck disable=SC2016
options+=(--customize-hook 'rm -f "$1/etc/hostname" "$1/etc/resolv.conf"')
mirror=()
if [[ $ID == ubuntu ]]; then
  options+=(--components 'main,universe')
  mirror=(http://archive.ubuntu.com/ubuntu)
fi

say "Making a base image of $PRETTY_NAME"
mkdir -p "$(dirname "$archive")"
trap 'rm -f "$archive.$$"' EXIT
mmdebstrap --quiet "${options[@]}" "$VERSION_CODENAME" "$archive.$$" "${mirror[@]}" >/dev/null
mv "$archive.$$" "$archive"
