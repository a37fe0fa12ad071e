# The operator's image, and the default for every job. Build it from the Dockerfile and push it.
image:
  repository: headrace
  tag: "" # The chart's appVersion
  pullPolicy: IfNotPresent
# The default for pools that ask for a GPU: the Dockerfile's cuda target. Without it they use `image`.
gpuImage: ""
# Secrets for pulling these. They must exist in each namespace that runs jobs.
imagePullSecrets: []

# The default for a job's spec.storage.
storage:
  url: "" # s3://bucket/prefix
  secretName: "" # A Secret of AWS_* variables, in each namespace that runs jobs

# A small S3 server for trials, with one bucket, `headrace`. It becomes the default storage.
# Its data goes with its pod.
trialStorage:
  enabled: false
  image: chrislusf/seaweedfs:4.18
  namespaces: [default] # These get its Secret, as do the release's namespace and watchNamespaces.
  resources:
    requests: { cpu: 100m, memory: 256Mi }

# The namespaces to serve. With a list, the operator gets no rights outside it. Empty means all.
watchNamespaces: []

crd:
  install: true # Turn off where an administrator applies crds/, or another release owns the CRD.

rbac:
  # Lets the built-in roles admin and edit manage jobs, and view read them. These are ClusterRoles.
  aggregate: true

# For the operator and every job's pods. On OpenShift, set the three to null.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000

networkPolicy:
  enabled: false # Gives each job a policy under which only its own pods reach its pods.
  driverPeers: [] # Others that may reach a driver's metrics, as NetworkPolicy peers.

jobs:
  executorWaitSeconds: 3600 # A job fails when it has waited this long with no executor that can run it.
  cleanupSeconds: 120 # A deleted job waits this long for its scratch data to be removed.

operator:
  replicas: 1
  leaseSeconds: 15
  resources:
    requests: { cpu: 50m, memory: 192Mi }
    limits: { memory: 1Gi }
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

monitoring:
  scrapeAnnotations: false # Puts prometheus.io annotations on the operator and on drivers.
  # podMonitors and rules need the Prometheus Operator's CRDs. Their labels must match its selectors.
  podMonitors:
    enabled: false
    interval: 10s
    labels: {}
  rules:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    namespace: "" # The release's
    labels: { grafana_dashboard: "1" }
    annotations: {}
