{{- with .Values.monitoring.podMonitors }}
{{- if .enabled }}
{{- range $component := list "driver" "operator" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "headrace.name" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (dict) $.Values.monitoring.podMonitors.labels (include "headrace.labels" $ | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace
      app.kubernetes.io/component: {{ $component }}
  namespaceSelector:
    {{- if eq $component "operator" }}
    matchNames: [{{ $.Release.Namespace | quote }}]
    {{- else if $.Values.watchNamespaces }}
    matchNames: {{ toJson $.Values.watchNamespaces }}
    {{- else }}
    any: true
    {{- end }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ $.Values.monitoring.podMonitors.interval | quote }}
{{- end }}
{{- end }}
{{- end }}
