{{- if .Values.trialStorage.enabled }}
{{- $name := printf "%s-s3" (include "headrace.name" .) }}
{{- $kept := dig "data" "AWS_SECRET_ACCESS_KEY" "" (lookup "v1" "Secret" .Release.Namespace $name) | b64dec }}
{{- $key := $kept | default (randAlphaNum 40) }}
{{- range concat (list .Release.Namespace) (.Values.watchNamespaces | default list) .Values.trialStorage.namespaces | uniq }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{- include "headrace.labels" $ | nindent 4 }}
data:
  AWS_ENDPOINT_URL: {{ printf "http://%s.%s.svc:8333" $name $.Release.Namespace | b64enc }}
  AWS_REGION: {{ b64enc "us-east-1" }}
  AWS_ACCESS_KEY_ID: {{ b64enc "headrace" }}
  AWS_SECRET_ACCESS_KEY: {{ b64enc $key }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headrace.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "headrace.selector" . | nindent 4 }}
    app.kubernetes.io/component: storage
  ports:
    - { name: s3, port: 8333 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "headrace.labels" . | nindent 4 }}
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "headrace.selector" . | nindent 6 }}
      app.kubernetes.io/component: storage
  template:
    metadata:
      labels:
        {{- include "headrace.selector" . | nindent 8 }}
        app.kubernetes.io/component: storage
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      securityContext: {{- include "headrace.podSecurityContext" . | nindent 8 }}
      containers:
        - name: s3
          image: {{ .Values.trialStorage.image | quote }}
          # The master, volume and filer servers ask for no keys, so they stay on loopback.
          command:
            - weed
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=100
          envFrom:
            - secretRef: { name: {{ $name }} }
          ports:
            - { name: s3, containerPort: 8333 }
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - printf 's3.bucket.create -name headrace\ns3.bucket.list\n' | weed shell -master 127.0.0.1:9333 | grep -q 'headrace.*size'
            periodSeconds: 2
            timeoutSeconds: 30
            failureThreshold: 60
          readinessProbe:
            tcpSocket: { port: s3 }
            periodSeconds: 2
          resources: {{- toYaml .Values.trialStorage.resources | nindent 12 }}
          securityContext: {{- include "headrace.securityContext" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
{{- end }}
