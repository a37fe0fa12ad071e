# New columns of Python's dates, decimals and float16 arrays, from rows and from batches.
apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: typed }
spec:
  scheduling: { bufferLimit: 16Mi }
  stages:
    - { name: ids, read: { format: range, count: 60, splits: 3 } }
    - { name: make, map: { module: typed.py, export: make, with: { hold_at: 52 } } }
    - { name: use, map: { module: typed.py, export: use } }
    - { name: hold, map: { module: typed.py, export: Hold, with: { hold_at: 47 } }, instances: { max: 1 } }
    - { name: parquet, write: { format: parquet, path: sinks/parquet, mode: append } }
    - { name: jsonl, inputs: [hold], write: { format: jsonl, path: sinks/jsonl, mode: append } }

    - { name: numbers, read: { format: range, count: 60, splits: 3 } }
    - { name: batch, mapBatches: { module: typed.py, export: make_batch, batchSize: 1 } }
    - { name: replace, map: { module: typed.py, export: replace, with: { hold_at: 52 } } }
    - { name: arrow, write: { format: arrow, path: sinks/arrow, mode: append } }
