apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: pytorch-inference
spec:
  stages:
    - name: reviews
      read: { format: jsonl, path: reviews.jsonl }
    - name: classify
      mapBatches:
        module: model.py
        export: Sentiment
        with: { model: distilbert/distilbert-base-uncased-finetuned-sst-2-english }
        batchSize: 8
      resources: { gpu: 1 }
    - name: save
      write: { format: jsonl, path: out, mode: overwrite }
  env:
    - { name: HF_HUB_DISABLE_TELEMETRY, value: "1" }
    - { name: HF_HUB_DISABLE_PROGRESS_BARS, value: "1" }
