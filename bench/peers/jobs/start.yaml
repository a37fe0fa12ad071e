apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: start
spec:
  stages:
    - name: source
      read: { format: range, count: 1 }
    - name: first
      mapBatches: { module: stages.mjs, export: square }
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
