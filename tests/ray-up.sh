#!/usr/bin/env bash
# Runs `ray up`, a search submitted through Ray Jobs, and `ray down`, on two test hosts on this machine.
# Each host has its own network, processes, home and /tmp, and none has a way out. Needs root, uv, sshd and rsync.
#
#   bash tests/ray-up.sh
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/.."

start_host() { # name, address
  ip netns add "$1"
  ip link add "$1" type veth peer name eth0 netns "$1"
  ip link set "$1" master bridge up
  ip -n "$1" address add "$2/24" dev eth0
  ip -n "$1" link set eth0 up
  ip -n "$1" link set lo up
  ip -n "$1" route add default dev eth0 # leads nowhere, but Ray finds its own address by it
  mkdir -p "$work/private/$1"/{home,tmp}
  ip netns exec "$1" unshare --mount --pid --uts --fork --mount-proc bash "$script" host "$1" &
}

case ${1:-} in
"") # The hosts install from uv's cache, so fill it while the network is still there.
  work=$(mktemp -d /var/tmp/ray-up.XXXX)
  trap 'rm -rf "$work"' EXIT
  export work UV_LINK_MODE=symlink UV_COMPILE_BYTECODE=0 UV_CACHE_DIR=$(uv cache dir)
  UV_PROJECT_ENVIRONMENT=$work/laptop uv sync --quiet --frozen --no-dev --python 3.11.7 --extra cluster
  mkdir "$work/bin"
  ln -s "$(python3 -c 'import uv; print(uv.find_uv_bin())' 2>/dev/null || command -v uv)" "$work/bin/uv"
  ln -s "$(realpath "$work/laptop/bin/python")" "$work/bin/python3.11"
  unshare --net --mount --pid --fork --kill-child --mount-proc bash "$script" laptop
  ;;

host)
  hostname "$2"
  mount --bind "$work/private/$2/home" "$work/home"
  mount --bind "$work/private/$2/tmp" /tmp
  mount -t tmpfs none "$work/private"
  sed "/^root:/s|:/root:|:$work/home:|" /etc/passwd >/tmp/passwd
  mount --bind /tmp/passwd /etc/passwd
  echo "export PATH=$work/bin:\$PATH UV_OFFLINE=1 UV_LINK_MODE=symlink UV_COMPILE_BYTECODE=0 UV_CACHE_DIR=$UV_CACHE_DIR" \
    >"$work/home/.bashrc"
  # Not exec: this shell stays as the host's first process, and collects the ones that Ray orphans.
  /usr/sbin/sshd -D -f /dev/null -h "$work/key" -o "AuthorizedKeysFile=$work/key.pub" -o StrictModes=no \
    -o PasswordAuthentication=no -o PidFile=none &
  wait
  ;;

laptop)
  mount -t tmpfs none /run
  mount -t tmpfs none /tmp
  mkdir -p /run/sshd "$work/home" "$work/private/laptop/project"
  export HOME=$work/private/laptop PATH=$work/laptop/bin:$PATH RAY_USAGE_STATS_ENABLED=0
  ip link set lo up
  ip link add bridge type bridge
  ip address add 192.0.2.1/24 dev bridge
  ip link set bridge up
  ssh-keygen -q -t ed25519 -N "" -f "$work/key"
  start_host head 192.0.2.2
  start_host node 192.0.2.3

  file=$HOME/cluster.yaml
  sed "s|YOUR_HEAD|192.0.2.2|; s|YOUR_WORKER|192.0.2.3|; s|YOUR_USER|root|; s|~/.ssh/hpsearch|$work/key|" \
    cluster/own-machines.yaml | sed 's/ray start --head/& --num-cpus=0/' >"$file" # so that only the node trains
  echo "{strategy: asha, budget: 2, epochs: 3, parameters: {filters: 8, learning_rate: {min: 1e-3, max: 1e-2}}}" \
    >"$HOME/project/study.yaml"

  trap 'tail -n 40 "$work"/private/head/tmp/ray/session_2*/logs/monitor.{log,err}' ERR
  ray up --yes --no-config-cache "$file"
  ray rsync-up "$file" "$HOME/project/" '~/project/'
  timeout 600 ray exec "$file" 'ray job submit -- hpsearch run ~/project/study.yaml --address auto --out ~/studies/first'
  ray rsync-down "$file" '~/studies/first/' "$HOME/first/"
  ray down --yes "$file"

  hpsearch status "$HOME/first"
  test -s "$HOME/first/report.html" -a -s "$HOME/first/best.keras"
  python -c "import hpsearch; assert {t.host for t in hpsearch.Study.open('$HOME/first').trials} == {'node'}"
  echo "The search ran on the cluster, and its report is back."
  ;;
esac
