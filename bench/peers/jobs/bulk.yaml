apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: bulk
spec:
  stages:
    - name: source
      read: { format: range, count: 4000 }
    - name: fill
      mapBatches: { module: stages.mjs, export: fill, batchSize: 32 }
    - name: touch
      mapBatches: { module: stages.mjs, export: touch, batchSize: 32 }
      fuse: false
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
  scheduling: { bufferLimit: 512Mi, partitionSize: 32Mi }
