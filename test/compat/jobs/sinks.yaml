# A cache, and each kind of file sink. Every run adds the same rows to those that append.
apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: sinks }
spec:
  stages:
    - { name: ids, read: { format: jsonl, path: /tmp/headrace-compat/jsonl, splits: 2 } }
    - name: check
      map: { module: stages.mjs, export: pass, with: { tag: check, bad: [3] } }
      onError: { action: skip, deadLetter: rejected }
    - { name: label, map: { module: stages.mjs, export: label } }
    - { name: keep, cache: { path: cache } }
    - { name: parquet, inputs: [keep], write: { format: parquet, path: sinks/parquet, mode: append } }
    - { name: hive, inputs: [keep], write: { format: parquet, path: sinks/hive, partitionBy: [half], mode: append } }
    - { name: arrow, inputs: [keep], write: { format: arrow, path: sinks/arrow, mode: append } }
    - { name: csv, inputs: [keep], write: { format: csv, path: sinks/csv, mode: append } }
    - { name: jsonl, inputs: [keep], write: { format: jsonl, path: sinks/jsonl, compression: gzip, mode: append } }
    - { name: replaced, inputs: [keep], write: { format: jsonl, path: sinks/replaced, partitionBy: [half], mode: overwrite } }
    - { name: blob, inputs: [keep], map: { module: stages.mjs, export: blob } }
    - { name: binary, write: { format: binary, path: sinks/binary, mode: overwrite } }
