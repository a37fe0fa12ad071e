// Prints the passages nearest to a question: node query.ts "QUESTION" [FOLDER]
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { tableFromIPC } from "apache-arrow";
import { readParquet } from "parquet-wasm";

interface Passage {
  path: string;
  text: string;
  embedding: Float32Array;
}

const here = import.meta.dirname;
const cli = fileURLToPath(new URL("bin/headrace.js", import.meta.resolve("headrace/package.json")));

function readPassages(folder: string): Passage[] {
  return readdirSync(folder)
    .filter((name) => name.endsWith(".parquet"))
    .flatMap((name) => tableFromIPC(readParquet(readFileSync(join(folder, name))).intoIPCStream()).toArray())
    .map(({ path, text, embedding }) => ({ path, text, embedding: embedding.toArray() }));
}

/** The question goes through the same job as the documents, so its vector is made in the same way. */
function embed(question: string): Float32Array {
  const scratch = mkdtempSync(join(tmpdir(), "headrace-query-"));
  try {
    writeFileSync(join(scratch, "question.txt"), question);
    const command = [
      [cli, "run", join(here, "job.yaml"), "--gpus", "1", "--json"],
      ["--state-dir", join(scratch, "state")],
      ["--set", `stages.documents.read.path=${join(scratch, "question.txt")}`],
      ["--set", `stages.save.write.path=${join(scratch, "out")}`],
    ];
    execFileSync(process.execPath, command.flat(), { stdio: "pipe" });
    return readPassages(join(scratch, "out"))[0]!.embedding;
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

const [question, folder = join(here, "out")] = process.argv.slice(2);
if (!question?.trim()) {
  console.error('Usage: node query.ts "QUESTION" [FOLDER]');
  process.exit(2);
}

const passages = readPassages(folder);
const wanted = embed(question);
// The vectors have length 1, so a dot product is their cosine.
const nearest = passages
  .map((passage) => ({
    ...passage,
    score: passage.embedding.reduce((sum, x, at) => sum + x * wanted[at]!, 0),
  }))
  .sort((a, b) => b.score - a.score)
  .slice(0, 3);

console.log(`Of ${passages.length} passages, the nearest to ${JSON.stringify(question)}:`);
for (const { score, path, text } of nearest) {
  console.log(
    `\n${score.toFixed(3)}  ${relative(".", path)}\n       ${text.replaceAll(/\s+/g, " ").slice(0, 200)}`,
  );
}
