#!/usr/bin/env bash
# The first steps of every host, inside its new namespaces: shields the machine from it, then runs the host's script.
#
# usage: boot.sh HOST SCRIPT [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/cluster/settings.sh
source "$(dirname "$0")/settings.sh"
# shellcheck source=scripts/cluster/cgroups.sh
source "$ROOT/scripts/cluster/cgroups.sh"

host=$1
join_cgroups "$host"
hostname "$host"
mount -t tmpfs tmpfs /run
ip link set lo up

# The network's sysctls belong to this namespace. The rest are the machine's, so they become read-only.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
sysctl --quiet --write net.ipv4.ip_forward=1

exec unshare --cgroup "${@:2}"
