apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: python
spec:
  stages:
    - name: source
      read: { format: binary, path: ../../../.cache/bench/data/python/full }
    - name: model
      mapBatches:
        module: ../stages.py
        export: Classifier
        batchSize: 16
        with: { model: ../../../.cache/bench/data/small.onnx }
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
