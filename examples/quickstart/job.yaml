apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: quickstart
spec:
  stages:
    - name: documents
      read: { format: binary, path: "../*/README.md" }
    - name: chunk
      flatMap:
        use: text.chunk
        with: { column: bytes, size: 200, overlap: 0 }
    - name: count
      map: { module: count-words.ts }
    - name: save
      write: { format: jsonl, path: out, mode: overwrite }
