# shellcheck shell=bash
# The hub: control plane, DNS and MinIO.

start_control_plane() {
  spawn etcd etcd --data-dir "$RUN/etcd" --unsafe-no-fsync --logger zap \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  spawn kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$HUB_IP" --bind-address "$HUB_IP" --service-cluster-ip-range "$SERVICE_CIDR" \
    --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
    --client-ca-file "$PKI/ca.crt" --authorization-mode Node,RBAC --allow-privileged \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$PKI/sa.key" --service-account-signing-key-file "$PKI/sa.key" \
    --kubelet-client-certificate "$PKI/apiserver.crt" --kubelet-client-key "$PKI/apiserver.key" \
    --kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP
  retry 90 "the API server" kubectl get --raw /readyz
  spawn kube-controller-manager kube-controller-manager --secure-port 0 --leader-elect=false \
    --kubeconfig "$PKI/kube-controller-manager.conf" --use-service-account-credentials \
    --service-account-private-key-file "$PKI/sa.key" --root-ca-file "$PKI/ca.crt" \
    --flex-volume-plugin-dir "$RUN/flex" --kube-api-qps 100 --kube-api-burst 200 \
    --node-monitor-grace-period 30s
  spawn kube-scheduler kube-scheduler --secure-port 0 --leader-elect=false \
    --kubeconfig "$PKI/kube-scheduler.conf"
}

# Cluster names only: there is no upstream, so any other name is NXDOMAIN.
start_dns() {
  cat >"$RUN/Corefile" <<END
.:53 {
  bind $HUB_IP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
cluster.local:53 in-addr.arpa:53 {
  bind $HUB_IP
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $PKI/admin.conf test
    pods insecure
  }
}
END
  spawn coredns coredns -conf "$RUN/Corefile"
}

start_minio() {
  # shellcheck source=/dev/null
  source "$RUN/env"
  spawn minio env MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off \
    MINIO_ROOT_USER="$AWS_ACCESS_KEY_ID" MINIO_ROOT_PASSWORD="$AWS_SECRET_ACCESS_KEY" \
    minio server --address "$HUB_IP:9000" --certs-dir "$RUN/minio-certs" "$RUN/minio"
  retry 30 "the default namespace" kubectl get namespace default
  kubectl create -f - <<END
apiVersion: v1
kind: Service
metadata: {name: minio}
spec: {ports: [{name: s3, port: 9000}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: minio, labels: {kubernetes.io/service-name: minio}}
addressType: IPv4
ports: [{name: s3, port: 9000}]
endpoints: [{addresses: [$HUB_IP], conditions: {ready: true}}]
---
apiVersion: v1
kind: Secret
metadata: {name: minio}
stringData:
  AWS_ENDPOINT_URL: "$AWS_ENDPOINT_URL"
  AWS_REGION: "$AWS_REGION"
  AWS_ACCESS_KEY_ID: "$AWS_ACCESS_KEY_ID"
  AWS_SECRET_ACCESS_KEY: "$AWS_SECRET_ACCESS_KEY"
END
}

# Init of the hub namespaces.
hub_main() {
  local n
  mount --bind "$RUN/resolv.conf" /etc/resolv.conf
  ip link set lo up
  ip link add lan type bridge
  ip address add "$HUB_IP/24" dev lan
  ip link set lan up
  start_control_plane
  start_dns
  start_minio
  for ((n = 1; n <= NODES; n++)); do start_node "$n"; done
  ip route add "$SERVICE_CIDR" via "$(node_ip 1)"
  for ((n = 1; n <= NODES; n++)); do
    retry 90 "node-$n" kubectl wait --timeout 5s --for condition=Ready "node/node-$n"
  done
  if ((GPUS > 0)); then
    kubectl label node "node-$NODES" nvidia.com/gpu.present=true
    kubectl patch node "node-$NODES" --subresource status --type merge -p \
      "{\"status\":{\"capacity\":{\"nvidia.com/gpu\":\"$GPUS\"},\"allocatable\":{\"nvidia.com/gpu\":\"$GPUS\"}}}"
  fi
  retry 60 "the default service account" kubectl get serviceaccount/default configmap/kube-root-ca.crt
  retry 60 "untainted nodes" nodes_untainted
  retry 60 "MinIO's Service" timeout 2 "$TOOLS/debs/bin/busybox" wget -qO- \
    "http://$(kubectl get service minio -o 'jsonpath={.spec.clusterIP}'):9000/minio/health/ready"
  retry 60 "DNS" getent hosts minio.default.svc.cluster.local
  touch "$RUN/ready"
  idle
}

nodes_untainted() { kubectl get nodes -o json | jq -e 'all(.items[]; .spec.taints == null)'; }
