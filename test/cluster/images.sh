# shellcheck shell=bash
# Makes container images and imports them on the nodes.

# archive NAME CONFIG_JSON LAYER_TAR...: write an image archive to stdout.
archive() {
  local name=$1 config=$2 dir layer digest digests=()
  dir=$(mktemp -d "$CLUSTER_DIR/archive.XXXXXX")
  for layer in "${@:3}"; do
    digest=$(openssl dgst -sha256 -r "$layer" | cut -d' ' -f1)
    ln -s "$layer" "$dir/$digest.tar"
    digests+=("$digest")
  done
  jq -n --argjson config "$config" --arg arch "$(dpkg --print-architecture)" '{
    os: "linux", architecture: $arch,
    config: ({Env: ["PATH=/usr/local/bin:/usr/bin:/bin"]} + $config),
    rootfs: {type: "layers", diff_ids: ($ARGS.positional | map("sha256:" + .))}
  }' --args "${digests[@]}" >"$dir/config.json"
  jq -n --arg name "$name" '[{
    Config: "config.json", RepoTags: [$name], Layers: ($ARGS.positional | map(. + ".tar"))
  }]' --args "${digests[@]}" >"$dir/manifest.json"
  (cd "$dir" && tar -chf - -- *)
  rm -rf "$dir"
}

node_ctr() { ctr --address "$RUN/$1/containerd.sock" --namespace k8s.io "${@:2}"; }

cmd_load() {
  [[ $# -eq 1 && -f $1 ]] || die "usage: load ARCHIVE"
  require_up
  local pidfile
  for pidfile in "$RUN"/node-*/pid; do
    node_ctr "$(basename "${pidfile%/pid}")" images import "$1" >/dev/null
  done
}

# The kubelet always pulls an untagged or :latest image, and nothing can be pulled.
require_tag() {
  [[ ${1##*/} == *:?* && $1 != *:latest ]] || die "'$1' needs a tag other than :latest"
}

scratch_dir() {
  SCRATCH=$(mktemp -d "$RUN/scratch.XXXXXX")
  trap 'rm -rf "$SCRATCH"' EXIT
}

cmd_image() {
  [[ $# -ge 2 && -d $2 ]] || die "usage: image NAME:TAG DIR [ENTRYPOINT...]"
  require_tag "$1"
  require_up
  scratch_dir
  local config
  config=$(jq -n '{User: "1000:1000", WorkingDir: "/app"} +
    if $ARGS.positional == [] then {Cmd: ["node", "."]} else {Entrypoint: $ARGS.positional} end
  ' --args -- "${@:3}")
  tar -C "$2" --owner=0 --group=0 --numeric-owner --mode=a+rX --exclude=.git \
    --transform='s,^\.,app,S' -cf "$SCRATCH/app.tar" .
  archive "$1" "$config" "$TOOLS"/layers/{os,node}.tar "$SCRATCH/app.tar" >"$SCRATCH/image.tar"
  cmd_load "$SCRATCH/image.tar"
}

# buildah with its own store, in throwaway namespaces that have no network.
offline_buildah() {
  printf '[network]\nnetwork_config_dir = "%s"\n' "$SCRATCH" >"$SCRATCH/containers.conf"
  TMPDIR=$SCRATCH CONTAINERS_CONF=$SCRATCH/containers.conf \
    unshare --net --mount sh -c 'mount -t tmpfs tmpfs /var/lib && exec "$@"' - \
    buildah --root "$RUN/buildah" --runroot "$RUN/buildah-run" --storage-driver overlay "$@"
}

cmd_build() {
  [[ $# -ge 2 && -d $2 ]] || die "usage: build NAME:TAG DIR [BUILDAH_OPTION...]"
  require_tag "$1"
  require_up
  scratch_dir
  local base cache mounts=(--volume "$SCRATCH/npmrc:/root/.npmrc:ro")
  # 'npm ci' in a RUN step is served from a throwaway overlay of the caller's cache.
  printf '%s\n' offline=true update-notifier=false >"$SCRATCH/npmrc"
  cache=$(npm config get cache)
  if [[ -d $cache ]]; then mounts+=(--volume "$cache:/root/.npm:O"); fi
  base=$(offline_buildah pull --quiet "docker-archive:$TOOLS/base.tar")
  offline_buildah build --isolation chroot --pull-never --iidfile "$SCRATCH/id" \
    --build-arg "BASE_IMAGE=$base" "${mounts[@]}" "${@:3}" "$2"
  offline_buildah push --quiet "$(<"$SCRATCH/id")" "docker-archive:$SCRATCH/image.tar:$1"
  cmd_load "$SCRATCH/image.tar"
}
