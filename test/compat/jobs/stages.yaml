# Each kind of stage, with a task that is held half-way. Every source has the rows 0 to 59, in three splits.
apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: stages }
spec:
  scheduling: { bufferLimit: 1Mi }
  stages:
    - name: lines
      read: { format: jsonl, path: /tmp/headrace-compat/lines, splits: 3 }
      onError: { action: skip, deadLetter: rejected }
    - { name: label, map: { module: stages.mjs, export: label } }
    - { name: some, filter: { module: stages.mjs, export: notFifth } }
    - name: twice
      flatMap: { module: stages.mjs, export: twice, with: { tag: twice, paced: true, holdAt: 52, bad: [7, 43, 57] } }
      onError: { action: skip, deadLetter: rejected }
    - name: scale
      map: { module: stages.mjs, export: Scale, with: { tag: scale, factor: 10, holdAt: 47, bad: [11, 42] } }
      onError: { action: skip, deadLetter: rejected }
      instances: { max: 1 }
    - { name: to-parquet, write: { format: parquet, path: sinks/parquet, partitionBy: [half] } }

    - { name: ids, read: { format: range, count: 60, splits: 3 } }
    - name: square
      mapBatches:
        { module: stages.mjs, export: square, batchSize: 4, with: { tag: square, paced: true, holdAt: 53, bad: [5, 45, 58] } }
      onError: { action: skip, deadLetter: rejected }
    - name: python
      map: { module: stages.py, export: Negate, with: { hold_at: 49, bad: [13, 42] } }
      instances: { max: 1 }
      onError: { action: skip, deadLetter: rejected }
    - { name: to-csv, write: { format: csv, path: sinks/csv, compression: gzip } }
    - { name: first, inputs: [square], limit: { rows: 55 } }
    - { name: to-jsonl, write: { format: jsonl, path: sinks/jsonl, mode: append } }

    - { name: pages, read: { module: stages.mjs, export: pages } }
    - { name: seeded, map: { module: stages.mjs, export: seeded, with: { tag: seeded, paced: true, holdAt: 52 } } }
    - { name: keep, cache: { path: cache } }
    - name: stamp
      map: { module: stages.mjs, export: stamp, with: { tag: stamp, holdAt: 47 } }
      deterministic: false
      instances: { max: 1 }
    - { name: to-arrow, write: { format: arrow, path: sinks/arrow } }
    - { name: stamps, inputs: [stamp], write: { format: jsonl, path: sinks/stamps } }
    - name: to-store
      inputs: [keep]
      write: { module: stages.mjs, export: store, batchSize: 3, with: { tag: store, holdAt: 47 } }
      instances: { max: 1 }

    - { name: numbers, read: { format: range, count: 60, splits: 3 } }
    - { name: fused, map: { module: stages.mjs, export: pass, with: { tag: fused, holdAt: 52 } } }
    - { name: blob, map: { module: stages.mjs, export: blob } }
    - { name: to-binary, write: { format: binary, path: sinks/binary } }
