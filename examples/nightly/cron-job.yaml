apiVersion: v1
kind: ServiceAccount
metadata: { name: nightly }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: nightly }
rules:
  # `headrace submit` creates the job, and reads it until it ends.
  - { apiGroups: [headrace.dev], resources: [streamingbatchjobs], verbs: [create, get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: nightly }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly }
subjects: [{ kind: ServiceAccount, name: nightly }]
---
apiVersion: batch/v1
kind: CronJob
metadata: { name: nightly }
spec:
  schedule: 0 2 * * *
  timeZone: Etc/UTC
  # The pod lives as long as the night's run, so no run starts beside another.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # A second pod would submit a second job. The operator already replaces the first job's pods.
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: submit
              image: headrace
              args: [submit, /job/job.yaml]
              resources:
                requests: { cpu: 20m, memory: 192Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts: [{ name: job, mountPath: /job, readOnly: true }]
          volumes: [{ name: job, configMap: { name: nightly } }]
