import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { rowsToTable } from "../../../runtime/data/convert/rows.ts";
import { fromIpc, toIpcBytes } from "../../../runtime/data/ipc/ipc.ts";
import { tensor } from "../../../runtime/data/types/tensor.ts";
import { anyRows } from "../../support/data/arbitrary-columns.ts";
import { PYTHON, tempDir } from "../../support/jobs.ts";

function python(script: string, files: Record<string, Uint8Array>): { dir: string; output: string } {
  const dir = tempDir(files);
  const program = `import os, pyarrow as pa\n${script}`;
  return { dir, output: execFileSync(PYTHON, ["-c", program], { cwd: dir, encoding: "utf8" }) };
}

const REWRITE = `
for name in os.listdir():
    table = pa.ipc.open_stream(open(name, "rb").read()).read_all()
    table.validate(full=True)
    with pa.ipc.new_stream(name + ".out", table.schema) as writer:
        writer.write_table(table, max_chunksize=3)
`;

test("pyarrow finds tables of every type valid, and its copies of them give our bytes again", async () => {
  const samples = await fc.sample(anyRows, { seed: 2, numRuns: 300 });
  const streams = samples.map(({ columns, rows }) =>
    toIpcBytes(rowsToTable(rows, { stage: "s", input: columns })),
  );
  const { dir } = python(REWRITE, Object.fromEntries(streams.entries()));
  const changed = streams.flatMap((bytes, index) =>
    Buffer.compare(toIpcBytes(fromIpc(readFileSync(join(dir, `${index}.out`)))), bytes) === 0 ? [] : index,
  );
  expect(changed).toEqual([]);
});

test("pyarrow sees the values that rows gave", () => {
  const row = {
    id: 2n ** 53n + 1n,
    price: "-1.05",
    at: Object.assign(new Date(-1), { nanoseconds: 1 }),
    half: 0.1,
    image: tensor(Uint8Array.of(1, 2, 3, 4), [2, 2]),
  };
  const table = rowsToTable([row], { stage: "s", declared: { price: "decimal<4,2>", half: "float16" } });
  const script = `
table = pa.ipc.open_stream(open("t", "rb").read()).read_all()
print(table["id"][0], table["price"][0], table["at"][0].value, table["half"].to_numpy()[0])
print(table["image"].chunk(0).to_numpy_ndarray().tolist())
`;
  const { output } = python(script, { t: toIpcBytes(table) });
  expect(output).toBe("9007199254740993 -1.05 -999999 0.1\n[[[1, 2], [3, 4]]]\n");
});
