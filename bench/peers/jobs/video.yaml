apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: video
spec:
  stages:
    - name: source
      read: { format: files, path: ../../../.cache/bench/data/video/full }
    - name: frames
      flatMap: { use: video.frames, with: { fps: 24, width: 224, height: 224, fit: fill } }
    - name: model
      mapBatches:
        use: onnx
        batchSize: 16
        with: { model: ../../../.cache/bench/data/small.onnx, outputs: { logits: value }, threads: 1 }
      resources: { gpu: 0.5 }
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
  scheduling: { bufferLimit: 64Mi }
