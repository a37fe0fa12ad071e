import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, tempDir } from "../support/jobs.ts";
import { pythonLines, runExample } from "../support/models/examples.ts";

/** Embeds each chunk alone, so that no padding is involved. */
const REFERENCE = `
import json, sys
import numpy as np, onnxruntime, pyarrow.parquet
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).compile()
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)
table = pyarrow.parquet.read_table(sys.argv[1])
print(json.dumps({field.name: str(field.type) for field in table.schema}))
for row in table.to_pylist():
    ids = np.array([tokenizer.encode(row["text"], padding=None, truncation=Truncation(256)).ids], np.int64)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    vector = session.run(None, feed)[0][0].mean(0)
    cosine = float(np.dot(vector / np.linalg.norm(vector), row["embedding"]))
    print(json.dumps({"path": row["path"], "chunk": row["chunk"], "cosine": cosine}))
`;

test("the demo's vectors match Python's, and its query finds the right document", async () => {
  const out = join(tempDir(), "out");
  await runExample("embed-documents/job.yaml", { "save.write.path": out });

  const [schema, ...rows] = pythonLines<{ path: string; chunk: number; cosine: number }>(
    "-c",
    REFERENCE,
    out,
  );
  expect(schema).toEqual({
    path: "string",
    text: "string",
    chunk: "int64",
    embedding: expect.stringMatching(/fixed_shape_tensor\[value_type=float, shape=\[384\]/),
  });
  expect(new Set(rows.map((row) => row.path)).size).toBe(10);
  expect(new Set(rows.map((row) => `${row.path} ${row.chunk}`)).size).toBe(rows.length);
  expect(rows.length).toBeGreaterThan(200);
  expect(rows.filter((row) => !(Math.abs(row.cosine - 1) < 0.001))).toEqual([]);

  const query = [join(ROOT, "examples/embed-documents/query.ts"), "How do I open a WebSocket?", out];
  const printed = execFileSync(process.execPath, query, { encoding: "utf8" });
  expect(printed.split("\n")[2]).toMatch(/^0\.\d+ .*\/ws\/README.md$/);
});
