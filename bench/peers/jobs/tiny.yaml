apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: tiny
spec:
  stages:
    - name: source
      read: { format: range, count: 2000, splits: 2000 }
    - name: first
      mapBatches: { module: stages.mjs, export: square }
    - name: second
      mapBatches: { module: stages.mjs, export: increment }
      fuse: false
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
