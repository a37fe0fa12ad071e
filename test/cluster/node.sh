# shellcheck shell=bash
# A node: its cgroups, mounts, network, containerd and kubelet.

node_ip() { echo "$LAN.$((10 + $1))"; }

# Print "MOUNTPOINT CONTROLLERS PATH" for each cgroup hierarchy of this process.
own_cgroups() {
  local controllers path name
  while IFS=: read -r _ controllers path; do
    name=${controllers#name=}
    name=/sys/fs/cgroup/${name:-unified}
    if [[ -d $name ]]; then echo "$name ${controllers:-v2} $path"; fi
  done </proc/self/cgroup
}

# Move this shell into new cgroups below its present ones, so that the caller's
# own limits still cover the cluster. 'down' removes what is recorded here.
join_new_cgroups() {
  local mountpoint controllers path dir
  while read -r mountpoint controllers path; do
    dir=$mountpoint${path%/}/$(<"$RUN/id")-$1
    mkdir "$dir"
    echo "$dir" >>"$RUN/cgroups"
    if [[ $controllers == cpuset ]]; then
      cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
      cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
    fi
    # By default a whole node would get the share of one busy process beside it.
    if [[ -f $dir/cpu.shares ]]; then echo 8192 >"$dir/cpu.shares"; fi
    echo "$BASHPID" >"$dir/cgroup.procs"
  done <"$RUN/hierarchies"
}

start_node() {
  local name=node-$1
  mkdir -p "$RUN/$name"/{lib,cni,sysctl,hosts/_default} "$LOGS/$name"
  (
    join_new_cgroups "$name"
    exec unshare --net --mount --uts --ipc --cgroup --pid --kill-child --mount-proc "$SELF" _node "$1"
  ) </dev/null >"$LOGS/$name/init.log" 2>&1 &
  local pid=$!
  echo "$pid" >"$RUN/$name/pid"
  retry 30 "$name's namespaces" test -e "$RUN/$name/unshared"
  ip link add "$name" type veth peer name eth0 netns "$pid"
  ip link set "$name" master lan up
  ip route add "$POD_NET.$1.0/24" via "$(node_ip "$1")"
}

node_mounts() {
  local dir=$1 mountpoint controllers setting file
  mount -t sysfs sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while read -r mountpoint controllers _; do
    mkdir "$mountpoint"
    case $controllers in
      v2) mount -t cgroup2 cgroup2 "$mountpoint" ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "$mountpoint" ;;
      *) mount -t cgroup -o "$controllers" cgroup "$mountpoint" ;;
    esac
  done <"$RUN/hierarchies"
  mount -t tmpfs -o mode=755 tmpfs /run
  mount --bind "$dir/lib" /var/lib
  mount --bind "$LOGS/${dir##*/}" /var/log
  # The kubelet would set these for the whole machine; give it private copies.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$dir/sysctl/$(basename "${setting%=*}")
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

node_network() {
  local n
  retry 30 eth0 ip link show eth0
  ip link set lo up
  ip address add "$(node_ip "$1")/24" dev eth0
  ip link set eth0 up
  ip route add "$SERVICE_CIDR" dev eth0
  for ((n = 1; n <= NODES; n++)); do
    ((n == $1)) || ip route add "$POD_NET.$n.0/24" via "$(node_ip "$n")"
  done
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 \
    net.ipv4.conf.{all,eth0}.send_redirects=0
}

node_config() {
  local name=node-$1 dir=$RUN/node-$1
  cat >"$dir/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$POD_NET.$1.0/24"}}]}
END
  # Every pull ends at a closed port of the node itself.
  printf '%s\n' 'server = "http://127.0.0.1:1"' '[host]' >"$dir/hosts/_default/hosts.toml"
  cat >"$dir/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "$dir/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
restrict_oom_score_adj = true # lowering it takes CAP_SYS_RESOURCE
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$TOOLS/debs/usr/lib/cni"
conf_dir = "$dir/cni"
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "$dir/hosts"
END
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/containerd.sock
authentication: {x509: {clientCAFile: $PKI/ca.crt}}
tlsCertFile: $PKI/$name.crt
tlsPrivateKeyFile: $PKI/$name.key
clusterDNS: [$HUB_IP]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
volumePluginDir: /var/lib/kubelet/flex
# A collected image could not be pulled again, and the disk is not the node's own.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
}

# Init of one node's namespaces.
node_main() {
  local name=node-$1 dir=$RUN/node-$1
  touch "$dir/unshared"
  hostname "$name"
  node_mounts "$dir"
  node_network "$1"
  node_config "$1"
  spawn "$name/containerd" containerd --config "$dir/containerd.toml"
  # The zeros leave the machine's connection tracking settings alone.
  spawn "$name/kube-proxy" kube-proxy --kubeconfig "$PKI/kube-proxy.conf" --proxy-mode iptables \
    --cluster-cidr "$POD_NET.0.0/16" --oom-score-adj 0 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  retry 30 containerd node_ctr "$name" version
  node_ctr "$name" images import "$TOOLS/pause.tar"
  node_ctr "$name" images import "$TOOLS/base.tar"
  spawn "$name/kubelet" kubelet --config "$dir/kubelet.yaml" --kubeconfig "$PKI/$name.conf" \
    --node-ip "$(node_ip "$1")"
  idle
}

cmd_kill_node() {
  require_up
  [[ $# -eq 1 && -f $RUN/$1/pid ]] || die "usage: kill-node NAME (of a running node)"
  # The recorded pid is one of the hub's PID namespace.
  nsenter --target "$(hub_pid)" --pid bash -c "kill -KILL $(<"$RUN/$1/pid")"
  rm "$RUN/$1/pid"
}
