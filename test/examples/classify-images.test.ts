import { cpSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/jobs.ts";
import { exampleData, pythonLines, readParquet, runExample } from "../support/models/examples.ts";

type Label = { path: string; label: string; score: number };

const byName = (rows: Label[]) => Object.fromEntries(rows.map(({ path, ...rest }) => [basename(path), rest]));

test("real photos get the labels that Pillow and onnxruntime give, and a broken one is skipped", async () => {
  const { model, photos } = exampleData();
  const dir = tempDir();
  cpSync(photos, join(dir, "photos"), { recursive: true });
  writeFileSync(join(dir, "photos/broken.jpg"), "<html>");
  const { status } = await runExample("classify-images/job.yaml", {
    "photos.read.path": join(dir, "photos"),
    "classify.mapBatches.with.model": join(model, "resnet50.onnx"),
    "label.map.with.labels": join(model, "labels.json"),
    "save.write.path": join(dir, "out"),
  });

  const rows = readParquet<Label>(join(dir, "out"));
  const reference = pythonLines<Label>("examples/classify-images/reference.py", photos, model);
  expect(rows).toHaveLength(8);
  expect(byName(rows)).toEqual(
    byName(reference.map((row) => ({ ...row, score: expect.closeTo(row.score, 0.7) }))),
  );
  expect(byName(rows)).toMatchObject({
    "coffee.jpg": { label: "espresso" },
    "camera.jpg": { label: "tripod" },
  });
  expect(status.stages!.find((stage) => stage.name === "decode")!.skippedRows).toBe(1);
});
