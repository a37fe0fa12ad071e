import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, tempDir } from "../support/jobs.ts";
import { exampleData, readParquet, runExample } from "../support/models/examples.ts";

const LENGTHS = [1, 6, 90];

test("every second of every video gets its label, through a buffer smaller than the frames", async () => {
  execFileSync(join(ROOT, "test/setup/ffmpeg.sh"));
  const { model, photos } = exampleData();
  const dir = tempDir();
  for (const name of ["camera.jpg", "coffee.jpg"]) copyFileSync(join(photos, name), join(dir, name));
  execFileSync(join(ROOT, "examples/classify-video/make-videos.sh"), [
    dir,
    join(dir, "videos"),
    ...LENGTHS.map(String),
  ]);

  const { status } = await runExample("classify-video/job.yaml", {
    "videos.read.path": join(dir, "videos"),
    "classify.mapBatches.with.model": join(model, "resnet50.onnx"),
    "label.map.with.labels": join(model, "labels.json"),
    "save.write.path": join(dir, "out"),
  });

  const rows = readParquet<{ path: string; seconds: number; label: string }>(join(dir, "out"));
  const expected = LENGTHS.flatMap((length) =>
    Array.from(
      { length },
      (_, second) => `${length}s.mp4 ${second} ${second % 4 < 2 ? "tripod" : "espresso"}`,
    ),
  );
  expect(rows.map((row) => `${basename(row.path)} ${row.seconds} ${row.label}`).sort()).toEqual(
    expected.sort(),
  );
  expect(status.buffer!.limitBytes).toBeLessThan(rows.length * 224 * 224 * 3);
  expect(status.buffer!.peakBytes).toBeLessThanOrEqual(status.buffer!.limitBytes);
});
