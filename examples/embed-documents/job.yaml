apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: embed-documents
spec:
  stages:
    - name: documents
      read:
        format: binary
        path: "../../node_modules/{apache-arrow,jiti,parquet-wasm,picomatch,prom-client,sharp,tar,ws,yaml,zod}/README.md"
    - name: chunk
      flatMap:
        use: text.chunk
        with: { column: bytes, size: 400, overlap: 50 }
    - name: tokenize
      mapBatches:
        use: tokenize
        with:
          tokenizer: hf://Xenova/all-MiniLM-L6-v2/tokenizer.json
          maxLength: 256
          keepInput: true
    - name: embed
      mapBatches:
        use: onnx
        batchSize: 64
        with:
          model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
          outputs: { last_hidden_state: embedding }
          pooling: mean
          l2Normalize: true
      resources: { gpu: 1 }
    - name: save
      write: { format: parquet, path: out, mode: overwrite }
