{{- /* A template, because Helm never upgrades what is in crds/. Kept, because deleting it deletes every job. */}}
{{- if .Values.crd.install }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- mergeOverwrite (.Files.Get "files/crd.yaml" | fromYaml) $keep | toYaml }}
{{- end }}
