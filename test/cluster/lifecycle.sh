# shellcheck shell=bash
# Starts, enters and ends the cluster.

# Print a live process's start time, which tells it from a later one with its pid.
started_at() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }

hub_pid() {
  local pid start
  [[ -f $RUN/hub.pid ]] && read -r pid start <"$RUN/hub.pid" &&
    [[ -n $start && $(started_at "$pid") == "$start" ]] && echo "$pid"
}
hub_gone() { ! hub_pid; }
require_up() { hub_pid >/dev/null || die "not running; run 'up' first"; }

cmd_up() {
  [[ $NODES =~ ^[1-9]$ ]] || die "CLUSTER_NODES must be 1 to 9"
  [[ $GPUS =~ ^(0|[1-9][0-9]*)$ ]] || die "CLUSTER_GPUS must be a whole number"
  [[ -d /sys/fs/cgroup/memory ]] || die "needs cgroup v1; use kind on this machine"
  if hub_pid >/dev/null; then die "already running; run 'down' first"; fi
  cmd_install
  cmd_down
  local began=$SECONDS pid
  rm -rf "$LOGS"
  mkdir -m 700 "$RUN" "$LOGS"
  echo "headrace-$(openssl rand -hex 4)" >"$RUN/id"
  own_cgroups >"$RUN/hierarchies"
  printf '%s\n' "nameserver $HUB_IP" "search svc.cluster.local cluster.local" "options ndots:5" >"$RUN/resolv.conf"
  cat >"$RUN/env" <<END
export AWS_ENDPOINT_URL=http://minio.default.svc.cluster.local:9000 AWS_REGION=us-east-1
export AWS_ACCESS_KEY_ID=test-cluster AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 16)
export AWS_EC2_METADATA_DISABLED=true
END
  make_pki

  trap cmd_down EXIT # a failed or interrupted start leaves only its logs
  # A clean environment keeps the caller's proxy settings away from the daemons.
  spawn hub setsid env -i PATH="$PATH" HOME="$RUN" CLUSTER_DIR="$CLUSTER_DIR" \
    CLUSTER_NODES="$NODES" CLUSTER_GPUS="$GPUS" \
    unshare --net --mount --pid --kill-child --mount-proc "$SELF" _hub
  retry 10 "the hub" pgrep --parent $!
  pid=$(pgrep --parent $!)
  echo "$pid $(started_at "$pid")" >"$RUN/hub.pid"
  until [[ -e $RUN/ready ]]; do
    hub_pid >/dev/null || die "start failed: $(tail -n 5 "$LOGS/hub.log")"
    sleep 0.25
  done
  trap - EXIT
  say "up in $((SECONDS - began))s: $NODES node(s), $GPUS fake GPU(s)"
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

cmd_down() {
  local pid dir
  if pid=$(hub_pid); then
    kill -KILL "$pid"
    retry 60 "the cluster to stop" hub_gone
  fi
  if [[ -f $RUN/cgroups ]]; then
    while read -r dir; do retry 30 "removal of $dir" remove_cgroup "$dir"; done <"$RUN/cgroups"
  fi
  rm -rf --one-file-system "$RUN"
}

# Only the network is shared with the hub: files, pids and signals stay the caller's.
cmd_exec() {
  (($#)) || die "usage: exec CMD..."
  require_up
  # shellcheck source=/dev/null
  source "$RUN/env"
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY AWS_SESSION_TOKEN AWS_PROFILE
  # shellcheck disable=SC2016
  exec nsenter --target "$(hub_pid)" --net unshare --mount \
    sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$RUN/resolv.conf" "$@"
}

cmd_status() { cmd_exec kubectl get nodes -o wide; }
