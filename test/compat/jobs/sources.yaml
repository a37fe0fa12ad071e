# Each format of source, with a task that is held part-way through its split. inputs.yaml writes the files.
apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: sources }
spec:
  scheduling: { bufferLimit: 1Mi }
  stages:
    - { name: parquet, read: { format: parquet, path: /tmp/headrace-compat/parquet, splits: 2 } }
    - { name: parquet-ids, map: { module: stages.mjs, export: identify, with: { tag: parquet, holdAt: 17 } } }
    - { name: arrow, read: { format: arrow, path: /tmp/headrace-compat/arrow, splits: 2 } }
    - { name: arrow-ids, map: { module: stages.mjs, export: identify, with: { tag: arrow, holdAt: 17 } } }
    - { name: csv, read: { format: csv, path: /tmp/headrace-compat/csv, splits: 2 } }
    - { name: csv-ids, map: { module: stages.mjs, export: identify, with: { tag: csv, holdAt: 17 } } }
    - { name: jsonl, read: { format: jsonl, path: /tmp/headrace-compat/jsonl, splits: 2 } }
    - { name: jsonl-ids, map: { module: stages.mjs, export: identify, with: { tag: jsonl, holdAt: 17 } } }
    - { name: json, read: { format: json, path: /tmp/headrace-compat/jsonl, splits: 2 } }
    - { name: json-ids, map: { module: stages.mjs, export: identify, with: { tag: json, holdAt: 17 } } }
    - { name: text, read: { format: text, path: /tmp/headrace-compat/text.txt, splits: 2 } }
    - { name: text-ids, map: { module: stages.mjs, export: identify, with: { tag: text, holdAt: 17 } } }
    - { name: binary, read: { format: binary, path: /tmp/headrace-compat/binary, splits: 2 } }
    - { name: binary-ids, map: { module: stages.mjs, export: identify, with: { tag: binary, holdAt: 17 } } }
    - { name: files, read: { format: files, path: /tmp/headrace-compat/binary, splits: 2 } }
    - { name: files-ids, map: { module: stages.mjs, export: identify, with: { tag: files, holdAt: 17 } } }
    - name: gate
      inputs: [parquet-ids, arrow-ids, csv-ids, jsonl-ids, json-ids, text-ids, binary-ids, files-ids]
      map: { module: stages.mjs, export: pass, with: { tag: gate, holdAt: 15 } }
      instances: { max: 1 }
    - { name: save, write: { format: jsonl, path: sinks/all } }
