apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: resnet
spec:
  stages:
    - name: source
      read: { format: binary, path: ../../../.cache/bench/data/resnet/full }
    - name: decode
      map: { use: image.decode, with: { width: 224, height: 224, fit: fill } }
    - name: model
      mapBatches:
        use: onnx
        batchSize: 4
        with: { model: ../../../.cache/bench/data/resnet50.onnx, outputs: { logits: value } }
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
