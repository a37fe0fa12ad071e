# shellcheck shell=bash
# Paths, addresses and small helpers that every other file uses.

CLUSTER_DIR=$(readlink -m "${CLUSTER_DIR:-/var/tmp/headrace-cluster}")
export CLUSTER_DIR
NODES=${CLUSTER_NODES:-1}
GPUS=${CLUSTER_GPUS:-2}

TOOLS=$CLUSTER_DIR/tools
RUN=$CLUSTER_DIR/run
LOGS=$CLUSTER_DIR/logs
PKI=$RUN/pki

K8S_VERSION=1.34.3
CONDA_PACKAGES=("kubernetes-"{server,node,client}"=$K8S_VERSION" kubernetes-helm=4.2
  etcd=3.4.16 coredns=1.8.4 minio-server runc=1.4 nodejs=24)
BASE_IMAGE="node-base:local"
PAUSE_IMAGE="pause:local"

LAN=10.200.0 # hub is .1, node N is .(10+N)
HUB_IP=$LAN.1
POD_NET=10.244 # node N owns $POD_NET.N.0/24
SERVICE_CIDR=10.96.0.0/16
API_SERVICE_IP=10.96.0.1

export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin
export KUBECONFIG=$PKI/admin.conf KUBECACHEDIR=$RUN/kube-cache

say() { echo "cluster: $*" >&2; }
die() { say "$@"; exit 1; }

# retry SECONDS WHAT CMD...: poll until CMD succeeds.
retry() {
  local deadline=$((SECONDS + $1)) what=$2 output
  shift 2
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "timed out waiting for $what (logs: $LOGS): $output"
    sleep 0.25
  done
}

# spawn NAME CMD...: run in the background with a log file.
spawn() { "${@:2}" </dev/null >"$LOGS/$1.log" 2>&1 & }

# Be the init of a PID namespace: stay alive and reap orphans.
idle() { while :; do sleep infinity & wait $! || true; done; }
