import { join } from "node:path";
import { expect, test } from "vitest";
import { readJsonl, tempDir } from "../support/jobs.ts";
import { runExample } from "../support/models/examples.ts";
import { startLlama } from "../support/models/llama.ts";

/** The passage for each question, and a word that the model can know only from it. */
const FACTS = {
  wheel: "larch",
  door: "green",
  tours: "Thursday",
  grease: "beeswax",
  pond: "otters",
  stones: "Norway",
};

test("each question finds its passage, and a real model answers from it", async () => {
  const [index, answers] = [join(tempDir(), "index"), join(tempDir(), "answers")];
  const url = await startLlama();
  await runExample("rag/index.yaml", { "save.write.path": index });
  await runExample("rag/job.yaml", {
    "retrieve.map.with.index": index,
    "answer.map.with.url": url,
    "save.write.path": answers,
  });

  const rows = readJsonl<{ sources: (keyof typeof FACTS)[]; answer: string }>(answers);
  expect(rows.map((row) => row.sources[0]).sort()).toEqual(Object.keys(FACTS).sort());
  // The model is tiny, and its arithmetic differs between processors.
  const right = rows.filter((row) => row.answer.includes(FACTS[row.sources[0]!]));
  expect(right.length, JSON.stringify(rows)).toBeGreaterThanOrEqual(4);
});
