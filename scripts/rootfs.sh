#!/usr/bin/env bash
# Fills FOLDER with what an image needs to run Linux programs: them, their libraries and CA certificates.
#
#   scripts/rootfs.sh FOLDER PROGRAM...
set -euo pipefail
root=${1:?usage: rootfs.sh FOLDER PROGRAM...}
shift

for program; do
  install -D "$program" "$root/bin/${program##*/}"
  # ldd fails on a static program, which needs no libraries.
  for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*' || true); do
    install -D "$library" "$root$library"
  done
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
chmod -R a+rX "$root"
