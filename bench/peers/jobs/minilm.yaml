apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: minilm
spec:
  stages:
    - name: source
      read: { format: parquet, path: ../../../.cache/bench/data/minilm/full }
    - name: tokenize
      mapBatches:
        use: tokenize
        with: { tokenizer: ../../../.cache/bench/data/tokenizer.json, maxLength: 256 }
    - name: model
      mapBatches:
        use: onnx
        batchSize: 64
        with:
          model: ../../../.cache/bench/data/minilm.onnx
          outputs: { last_hidden_state: value }
          pooling: mean
          l2Normalize: true
    - name: save
      write: { format: parquet, path: ../../../.cache/bench/out, mode: overwrite }
