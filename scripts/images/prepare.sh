#!/bin/sh
# Runs in each of the Dockerfile's final stages: installs the packages listed beside it, and adds Muster's user.
set -eu
folder=$(dirname "$0")

apt-get update -qq
DEBIAN_FRONTEND=noninteractive xargs --arg-file "$folder/packages" \
  apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io >/dev/null
apt-get clean
rm -rf /var/lib/apt/lists/* "$folder"

echo 'muster:x:65532:65532:Muster:/home/muster:/usr/sbin/nologin' >>/etc/passwd
echo 'muster:x:65532:' >>/etc/group
install --directory --owner 65532 --group 65532 /home/muster
