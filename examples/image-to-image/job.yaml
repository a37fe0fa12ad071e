apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: image-to-image
spec:
  stages:
    - name: photos
      read: { format: binary, path: photos }
    - name: decode
      map:
        use: image.decode
        with: { width: 320, height: 320 }
    - name: spotlight
      mapBatches:
        use: onnx
        batchSize: 8
        with: { model: model/spotlight.onnx }
      resources: { gpu: 1 }
    - name: encode
      map:
        use: image.encode
        with: { format: jpeg, quality: 95 }
    - name: save
      write: { format: binary, path: out, extension: jpg, mode: overwrite }
