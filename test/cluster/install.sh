# shellcheck shell=bash
# Fetches the programs, and makes the base and pause images.

cmd_install() {
  local stamp
  stamp=$(declare -f cmd_install copy_program make_layers archive | cat - <(echo "${CONDA_PACKAGES[*]}") | sha256sum)
  local apt=(apt-get -qq -o DPkg::Lock::Timeout=300) tool missing=()
  for tool in ip:iproute2 iptables:iptables jq:jq openssl:openssl buildah:buildah; do
    command -v "${tool%:*}" >/dev/null || missing+=("${tool#*:}")
  done
  if ((${#missing[@]} == 0)) && [[ $(cat "$TOOLS/stamp" 2>/dev/null) == "$stamp" ]]; then return; fi
  ! hub_pid >/dev/null || die "run 'down' before reinstalling"
  command -v micromamba >/dev/null || die "micromamba is required"

  say "installing into $TOOLS"
  retry 300 "apt-get update" "${apt[@]}" update
  if ((${#missing[@]})); then
    DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
  fi
  rm -rf "$TOOLS"
  mkdir -p "$TOOLS"/{bin,debs,layers}
  micromamba create -q -y -p "$TOOLS/conda" -c conda-forge "${CONDA_PACKAGES[@]}"
  # Unpacked, not installed: no system service, no clash with an existing engine.
  (
    cd "$TOOLS/debs"
    "${apt[@]}" -o APT::Sandbox::User=root download containerd containernetworking-plugins busybox
    for deb in ./*.deb; do dpkg -x "$deb" . && rm "$deb"; done
  )
  # Node.js is left off PATH so that 'exec' keeps the caller's version.
  ln -s "$TOOLS"/conda/bin/{etcd,kube-{apiserver,controller-manager,scheduler,proxy},kubelet} \
    "$TOOLS"/conda/bin/{kubectl,helm,coredns,minio,runc} \
    "$TOOLS"/debs/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$TOOLS/bin/"
  make_layers
  echo "$stamp" >"$TOOLS/stamp"
}

# copy_program FILE ROOT DIR: copy FILE to ROOT/DIR, with its shared libraries.
copy_program() {
  local lib
  cp "$1" "$2$3/"
  ldd "$1" | grep -o '/[^ ]*' | while read -r lib; do
    case $lib in
      "$TOOLS"/*) cp -L "$lib" "$2$3/../lib/" ;;
      *) install -D "$lib" "$2$lib" ;;
    esac
  done
}

# Two image layers: BusyBox (also the pause image), and Node.js with npm.
make_layers() {
  local os=$TOOLS/layers/os node=$TOOLS/layers/node applet
  mkdir -p "$os"/{bin,usr/bin,etc,root,home/node,tmp} "$node"/usr/local/{bin,lib/node_modules}
  copy_program "$TOOLS/debs/bin/busybox" "$os" /bin
  for applet in $("$os/bin/busybox" --list); do
    [[ $applet == busybox ]] || ln -s busybox "$os/bin/$applet"
  done
  ln -s /bin/busybox "$os/usr/bin/env"
  printf '%s\n' root:x:0:0::/root:/bin/sh node:x:1000:1000::/home/node:/bin/sh >"$os/etc/passwd"
  printf '%s\n' root:x:0: node:x:1000: >"$os/etc/group"
  chmod 1777 "$os/tmp"
  chown 1000:1000 "$os/home/node"

  copy_program "$TOOLS/conda/bin/node" "$node" /usr/local/bin
  # Native add-ons and Python wheels expect these on any glibc system.
  cp -L --parents /lib/x86_64-linux-gnu/lib{{rt,util,z,gcc_s}.so.1,{dl,resolv}.so.2,pthread.so.0,{m,stdc++}.so.6} "$node"
  cp -r "$TOOLS/conda/lib/node_modules/npm" "$node/usr/local/lib/node_modules/"
  ln -s ../lib/node_modules/npm/bin/npm-cli.js "$node/usr/local/bin/npm"
  tar -C "$os" --numeric-owner -cf "$os.tar" .
  tar -C "$node" --numeric-owner -cf "$node.tar" .
  rm -rf "$os" "$node"
  archive "$PAUSE_IMAGE" '{"Entrypoint":["/bin/sleep","infinity"],"User":"65535:65535"}' \
    "$os.tar" >"$TOOLS/pause.tar"
  archive "$BASE_IMAGE" '{"Cmd":["node"]}' "$os.tar" "$node.tar" >"$TOOLS/base.tar"
}
