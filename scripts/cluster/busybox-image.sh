# shellcheck shell=bash
# The one image that every node starts with. It holds each pod's sandbox open, and serves to try things out.

# write_busybox_image ARCHIVE: writes Debian's static BusyBox as an image in Docker's archive format.
write_busybox_image() {
  local work=$STATE/busybox applet digest
  install --directory --mode 755 "$work"/root/{,bin,etc}
  install --directory --mode 1777 "$work/root/tmp"
  install "$(PATH=$DEPS/debian/bin:$DEPS/debian/usr/bin command -v busybox)" "$work/root/bin/busybox"
  for applet in $("$work/root/bin/busybox" --list); do
    [[ $applet == busybox ]] || ln -s busybox "$work/root/bin/$applet"
  done
  tar --create --file "$work/layer.tar" --directory "$work/root" .
  digest=$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)
  cat >"$work/config.json" <<EOF
{
  "architecture": "$(dpkg --print-architecture)",
  "os": "linux",
  "config": {"User": "65534:65534", "Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
EOF
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$BUSYBOX_IMAGE\"], \"Layers\": [\"layer.tar\"]}]" \
    >"$work/manifest.json"
  tar --create --file "$1" --directory "$work" manifest.json config.json layer.tar
  rm -r "$work"
}
