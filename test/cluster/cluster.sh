#!/usr/bin/env bash
# A real Kubernetes test cluster with no container engine, registry or network.
# Needs root on Debian 12 with cgroup v1. See README.md.
#
# The "hub" (network, mount and PID namespaces) holds the control plane, DNS and
# MinIO. Each node is a set of namespaces nested in it, joined by a bridge.
# Killing the hub's init therefore ends every process and drops every mount.
set -euo pipefail

SELF=$(readlink -f "${BASH_SOURCE[0]}")
for part in common install images pki hub node lifecycle; do
  # shellcheck source=/dev/null
  source "${SELF%/*}/$part.sh"
done

usage() {
  cat >&2 <<END
usage: ${0##*/} VERB
  install | up | status | down
  exec CMD...                              run inside the cluster's network
  image NAME:TAG DIR [ENTRYPOINT...]       DIR as /app on the Node.js base
  build NAME:TAG DIR [BUILDAH_OPTION...]   build DIR/Dockerfile
  load ARCHIVE                             import an image archive
  kill-node NAME                           cut a node's power
END
  exit 2
}

main() {
  local verb=${1:-}
  shift || usage
  ((EUID == 0)) || die "must run as root; otherwise use kind (see README.md)"
  # Nodes mount over /run, /var/lib and /var/log; socket paths hold 107 bytes.
  [[ $CLUSTER_DIR =~ ^(/[[:alnum:]._-]+){2,}$ && ${#CLUSTER_DIR} -le 64 &&
    ! $CLUSTER_DIR/ =~ ^/(run|var/lib|var/log)/ ]] ||
    die "CLUSTER_DIR must be a plain path of at most 64 characters, outside /run, /var/lib and /var/log"
  case $verb in
    exec) cmd_exec "$@" ;;
    install | up | status | down | image | build | load | kill-node) umask 022 && "cmd_${verb/-/_}" "$@" ;;
    _hub | _node) (($$ == 1)) || usage; "${verb#_}_main" "$@" ;;
    *) usage ;;
  esac
}

main "$@"
