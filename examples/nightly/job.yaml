# Counts the words of the documents that are new or have changed since the last run.
apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  generateName: nightly-
spec:
  stages:
    - name: lines
      read: { format: text, path: s3://headrace/documents, pathColumn: path }
    - name: count
      map: { module: count-words.ts }
    - name: save
      write: { format: jsonl, path: s3://headrace/word-counts, mode: incremental, onDelete: remove }
  executors:
    - name: cpu
      replicas: { min: 1, max: 4 }
      resources: { cpu: 250m, memory: 512Mi }
  # 20 hours, so that a run ends before the next begins even if the pod that follows it is lost.
  activeDeadlineSeconds: 72000
  # Each night's job, with its journal and its driver's log, is deleted after a week.
  ttlSecondsAfterFinished: 604800
