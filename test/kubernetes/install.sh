#!/usr/bin/env bash
# Readies the cluster in KUBECONFIG for the tests. See README.md for what that cluster must have.
set -euo pipefail
cd "$(dirname "$0")/../.."

for namespace in headrace-{system,test,quota,faults}; do
  kubectl apply -f - >/dev/null <<END
apiVersion: v1
kind: Namespace
metadata:
  name: $namespace
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Secret
metadata: {name: storage, namespace: $namespace}
stringData:
  AWS_ENDPOINT_URL: "${HEADRACE_TEST_POD_ENDPOINT:-$AWS_ENDPOINT_URL}"
  AWS_REGION: "$AWS_REGION"
  AWS_ACCESS_KEY_ID: "$AWS_ACCESS_KEY_ID"
  AWS_SECRET_ACCESS_KEY: "$AWS_SECRET_ACCESS_KEY"
  AWS_EC2_METADATA_DISABLED: "true"
END
done

helm lint --strict --quiet helm/headrace
helm lint --strict --quiet helm/headrace --values test/kubernetes/values.yaml --set trialStorage.enabled=true
helm upgrade --install headrace helm/headrace --namespace headrace-system \
  --values test/kubernetes/values.yaml --wait --hide-notes
node test/kubernetes/support/make-bucket.ts

# kubectl finds short names only in its cache of the API, which is older than the CRD. This renews the cache.
kubectl wait --for=condition=Established crd/streamingbatchjobs.headrace.dev > /dev/null
kubectl api-resources > /dev/null
