# shellcheck shell=bash
# The cluster's certificate authority, and an identity for each component.

# identity NAME SUBJECT [SAN]: a certificate from the cluster CA, and its kubeconfig.
identity() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
    -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -subj "$2" -keyout "$PKI/$1.key" -out "$PKI/$1.crt" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    ${3:+-addext "subjectAltName=$3"} 2>>"$LOGS/openssl.log"
  cat >"$PKI/$1.conf" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: $1}}]
clusters: [{name: test, cluster: {server: "https://$HUB_IP:6443", certificate-authority: $PKI/ca.crt}}]
users: [{name: $1, user: {client-certificate: $PKI/$1.crt, client-key: $PKI/$1.key}}]
END
}

make_pki() {
  local n
  mkdir "$PKI"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
    -subj /CN=test-cluster-ca -keyout "$PKI/ca.key" -out "$PKI/ca.crt" 2>>"$LOGS/openssl.log"
  openssl genrsa -out "$PKI/sa.key" 2048
  identity admin /O=system:masters/CN=admin
  identity apiserver /O=system:masters/CN=kube-apiserver \
    "IP:$HUB_IP,IP:$API_SERVICE_IP$(printf ',DNS:%s' kubernetes{,.default{,.svc{,.cluster.local}}})"
  for n in kube-controller-manager kube-scheduler kube-proxy; do identity "$n" "/CN=system:$n"; done
  for ((n = 1; n <= NODES; n++)); do
    identity "node-$n" "/O=system:nodes/CN=system:node:node-$n" "IP:$(node_ip "$n")"
  done
}
