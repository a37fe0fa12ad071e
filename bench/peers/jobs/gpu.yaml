apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: gpu
spec:
  stages:
    - name: source
      read: { format: binary, path: ../../../.cache/bench/data/gpu/full }
    - name: decode
      map: { use: image.decode, with: { width: 224, height: 224, fit: fill } }
    - name: model
      mapBatches: { module: stages.mjs, export: Sleeper, batchSize: 32 }
      resources: { gpu: 1 }
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
