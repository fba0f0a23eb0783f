#!/usr/bin/env bash
# Runs all tests, after installing with apt the programs that they drive, if any is missing.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin

missing=()
for need in git git-lfs ssh-keygen:openssh-client python3 tmux chromium nats-server openssl ip:iproute2 unshare:util-linux; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if [ ${#missing[@]} -gt 0 ]; then
  echo "Installing ${missing[*]}" >&2
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy --no-install-recommends "${missing[@]}"
fi
cargo test --locked "$@"
