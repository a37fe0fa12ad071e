import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { rowsToTable } from "../../runtime/data/convert/rows.ts";
import { toIpcBytes } from "../../runtime/data/ipc/ipc.ts";
import { ROOT } from "../support/jobs.ts";
import { startServing } from "../support/serving.ts";

const PYTHON = join(ROOT, ".cache/tools/torch/bin/python");

const CONSUME = `
import json, sys
from headrace.torch import ServedDataset

(batch,) = ServedDataset(sys.argv[1])
print(json.dumps({name: " ".join(repr(column).split()) for name, column in batch.items()}))
`;

test("a ServedDataset stacks fixed-size lists, makes nested tensors, and keeps nanoseconds", async ({
  signal,
}) => {
  const declared = {
    embedding: "fixed_list<float32,3>",
    found: "struct<box:tensor<float16,1,2>>",
    at: "timestamp<ns>",
  };
  const row = { embedding: [1, 2, 3], found: { box: [[1, 2]] }, at: 1n };
  const job = startServing({
    files: { "in/a.arrows": toIpcBytes(rowsToTable([row, row], { stage: "test", declared })) },
    stages: [
      { name: "read", read: { format: "arrow", path: "in" } },
      { name: "feed", serve: { batchSize: 2 } },
    ],
  });
  const env = { ...process.env, PYTHONPATH: join(ROOT, "python") };
  const { stdout } = await promisify(execFile)(PYTHON, ["-c", CONSUME, job.endpoint], { env, signal });
  const twice = (text: string) => `[${text}, ${text}]`;
  expect(JSON.parse(stdout)).toEqual({
    embedding: `tensor(${twice("[1., 2., 3.]")})`,
    found: twice("{'box': tensor([[1., 2.]], dtype=torch.float16)}"),
    at: twice("np.datetime64('1970-01-01T00:00:00.000000001')"),
  });
  expect((await job.done).code).toBe(0);
});
