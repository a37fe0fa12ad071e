apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: train-ingest
spec:
  stages:
    - name: ids
      read: { format: range, count: 60000, splits: 30 }
    - name: load
      mapBatches: { module: load.py, export: Load, batchSize: 256 }
    - name: encode
      mapBatches: { module: encoder.py, export: Encode, batchSize: 256 }
      resources: { gpu: 1 }
    - name: feed
      serve:
        consumers: 2
        equal: true
        batchSize: 64
        epochs: 3
        shuffle: { bufferRows: 2048, seed: 1 }
