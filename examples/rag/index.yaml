apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: rag-index
spec:
  stages:
    - name: passages
      read: { format: jsonl, path: handbook.jsonl }
    - name: tokenize
      mapBatches:
        use: tokenize
        with:
          tokenizer: hf://Xenova/all-MiniLM-L6-v2/tokenizer.json
          column: text
          maxLength: 256
          keepInput: true
    - name: embed
      mapBatches:
        use: onnx
        with:
          model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
          outputs: { last_hidden_state: embedding }
          pooling: mean
          l2Normalize: true
      resources: { gpu: 1 }
    - name: save
      write: { format: jsonl, path: out/index, mode: overwrite }
