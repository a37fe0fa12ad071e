apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: classify-video
spec:
  stages:
    - name: videos
      read: { format: files, path: videos }
    - name: frames
      flatMap:
        use: video.frames
        with: { fps: 1, width: 224, height: 224 }
    - name: classify
      mapBatches:
        use: onnx
        batchSize: 8
        with: { model: ../classify-images/model/resnet50.onnx, softmax: true, topK: 1 }
      resources: { gpu: 1 }
    - name: label
      map:
        module: labels.ts
        export: Labeller
        with: { labels: ../classify-images/model/labels.json }
    - name: save
      write: { format: parquet, path: out, mode: overwrite }
  # Room for about 55 frames, however long the videos are.
  scheduling: { bufferLimit: 8Mi, partitionSize: 2Mi }
