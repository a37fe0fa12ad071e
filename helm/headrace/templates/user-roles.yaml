{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "headrace.name" . }}-edit
  labels:
    {{- include "headrace.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [headrace.dev]
    resources: [streamingbatchjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "headrace.name" . }}-view
  labels:
    {{- include "headrace.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - { apiGroups: [headrace.dev], resources: [streamingbatchjobs], verbs: [get, list, watch] }
{{- end }}
