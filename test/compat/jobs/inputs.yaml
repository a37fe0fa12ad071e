apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: inputs }
spec:
  stages:
    - { name: ids, read: { format: range, count: 20, splits: 1 } }
    - { name: parquet, inputs: [ids], write: { format: parquet, path: inputs/parquet } }
    - { name: arrow, inputs: [ids], write: { format: arrow, path: inputs/arrow } }
    - { name: csv, inputs: [ids], write: { format: csv, path: inputs/csv } }
    - { name: jsonl, inputs: [ids], write: { format: jsonl, path: inputs/jsonl } }
    - { name: blob, inputs: [ids], map: { module: stages.mjs, export: blob } }
    - { name: binary, write: { format: binary, path: inputs/binary } }
