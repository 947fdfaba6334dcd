#!/usr/bin/env bash
# Builds the Dockerfile's image around a Linux binary from this machine. Pulls nothing.
#
#   scripts/image.sh BINARY IMAGE
set -euo pipefail
binary=${1:?usage: image.sh BINARY IMAGE}
image=${2:?usage: image.sh BINARY IMAGE}
scripts=$(dirname "$0")

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
"$scripts/rootfs.sh" "$context/rootfs" "$binary"
sed -n '/^FROM scratch/,$ { s/--from=build //; p; }' "$scripts/../Dockerfile" >"$context/Dockerfile"
docker build --quiet --tag "$image" "$context"
