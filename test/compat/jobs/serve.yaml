apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: serve }
spec:
  scheduling: { bufferLimit: 1Mi }
  stages:
    - { name: ids, read: { format: range, count: 60, splits: 3 } }
    - { name: slow, map: { module: stages.mjs, export: pass, with: { tag: slow, paced: true, holdAt: 52 } } }
    - { name: feed, serve: { consumers: 1, batchSize: 5, epochs: 2 } }
