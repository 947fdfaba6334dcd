#!/usr/bin/env bash
# Installs the last commit as users do, from git and from the crate, and runs each binary outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Debug builds, to share their dependencies with the tests.
install() {
  cargo install --locked --debug --target-dir "${CARGO_TARGET_DIR:-$PWD/target}" --root "$work/$1" "${@:2}"
}

install git --git "file://$PWD" --rev "$(git rev-parse HEAD)" plimsoll

cargo package --locked --no-verify --target-dir "$work"
tar -xzf "$work"/package/plimsoll-*.crate -C "$work"
install crate --path "$work"/plimsoll-*/
rm -r "$work"/plimsoll-*/

for source in git crate; do
  PLIMSOLL_BINARY=$work/$source/bin/plimsoll cargo test --locked --test e2e an_installed_binary -- --ignored
done
