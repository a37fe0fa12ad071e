import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readJsonl, ROOT, runJob, tempDir } from "../support/jobs.ts";

interface Review {
  id: number;
  stars: number;
  label: string;
  score: number;
}

test("a pretrained PyTorch model tells good reviews from bad ones", async () => {
  execFileSync(join(ROOT, "test/setup/torch.sh"), { stdio: "inherit" });
  const dir = tempDir();
  const job = await runJob({
    dir,
    manifest: join(ROOT, "examples/pytorch-inference/job.yaml"),
    args: ["--gpus", "1", "--set", `stages.save.write.path=${join(dir, "out")}`],
    env: { HEADRACE_PYTHON: join(ROOT, ".cache/tools/torch/bin/python") },
  });
  expect(job.code, job.stderr).toBe(0);

  const reviews = readJsonl<Review>(dir, "out");
  expect(reviews.map(({ id }) => id).toSorted((a, b) => a - b)).toEqual([...Array(21).keys()].slice(1));
  for (const { stars, label, score } of reviews) {
    expect(label).toBe(stars > 3 ? "POSITIVE" : "NEGATIVE");
    expect(score).toBeGreaterThan(0.9);
  }
});
