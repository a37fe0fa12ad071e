import { afterAll, expect, test } from "vitest";
import { folderWith, removeFolders } from "../../../test/support/data/formats.ts";
import { rowsToTable } from "../../data/convert/rows.ts";
import { toIpcBytes } from "../../data/ipc/ipc.ts";
import { logicalGraph } from "../../plan/logical/build.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { storageFor } from "../../storage/registry.ts";
import { selectLetters } from "./select.ts";

afterAll(removeFolders);

const RUN = "20260101000000-0123abcd";
const fn = { module: "f.ts" };
const arrow = Buffer.from(toIpcBytes(rowsToTable([{ id: 1 }], { stage: "test" }))).toString("base64");
const LETTER = { version: 2, job: "nightly", stage: "map", source: "in/a.jsonl", row: 1, data: "{}", arrow };
const { stages } = jobSpecSchema.parse({
  stages: [
    { name: "json", read: { format: "jsonl", path: "s3://bucket/in" } },
    { name: "csv", read: { format: "csv", path: "in.csv" } },
    { name: "map", inputs: ["json", "csv"], map: fn },
    { name: "split", flatMap: fn },
    { name: "random", flatMap: fn, deterministic: false },
    { name: "out", write: { format: "jsonl", path: "out" } },
    { name: "more", read: { format: "range", count: 1 } },
    { name: "shared", map: fn },
    { name: "keep", cache: { path: "cache" } },
    { name: "both", inputs: ["shared", "keep"], write: { module: "f.ts" } },
    { name: "sampled", inputs: ["more"], map: fn },
    { name: "few", limit: { rows: 1 } },
    { name: "sample", write: { module: "f.ts" } },
    { name: "posted", inputs: ["more"], map: fn },
    { name: "post", write: { module: "f.ts" } },
  ],
});

test.each<[string, object | string, string]>([
  ["a whole letter", {}, "map"],
  ["one that another program has laid out", JSON.stringify(LETTER, null, 1).replaceAll("\n", ""), "map"],
  ["a renamed stage's", { stage: "old" }, "map"],
  ["a generator's", { stage: "split", emitted: 2 }, "split"],
  ["a line of JSON", { stage: "json", arrow: undefined }, "json"],
  ["one for a custom sink", { stage: "posted", run: "replaced" }, "posted"],
  ["half a line", JSON.stringify(LETTER).slice(0, 200), "Damaged"],
  ["a line that is no object", "null", "Damaged"],
  ["a row that is cut short", { arrow: arrow.slice(0, -16) }, "Damaged"],
  ["a run that is a path", { run: "../x" }, "Damaged"],
  ["the first release's", { version: undefined, arrow: undefined }, "OldVersion"],
  ["a later release's", { version: 3 }, "NewVersion"],
  ["one without its row", { arrow: undefined, noArrow: "A function." }, "NoRow"],
  ["a line of CSV", { stage: "csv", arrow: undefined }, "CannotParse"],
  ["a damaged file's", { stage: "json", arrow: undefined, data: undefined }, "CannotParse"],
  [
    "one in a Hive folder",
    { stage: "json", arrow: undefined, source: "s3://bucket/in/k=1/a" },
    "CannotParse",
  ],
  ["a random generator's", { stage: "random", emitted: 1 }, "PartlyEmitted"],
  ["a former generator's", { emitted: 1 }, "PartlyEmitted"],
  ["another job's", { job: "other" }, "OtherJob"],
  ["an unknown stage's", { stage: "constructor" }, "UnknownStage"],
  ["one above a limit", { stage: "sampled" }, "NoSink"],
  ["one that may be in a cache", { stage: "shared" }, "CacheBypassed"],
  ["one of a run that has a claim", { run: "claimed" }, "RunUnfinished"],
  ["one of the journal's open run", { stage: "posted", run: "open" }, "RunUnfinished"],
  ["one of a run that the sink has lost", { run: "replaced" }, "OutputReplaced"],
])("%s (%#)", async (_name, change, expected) => {
  const baseDir = folderWith({
    [`map-${RUN}.jsonl`]: typeof change === "string" ? change : JSON.stringify({ ...LETTER, ...change }),
    [`out/_LINEAGE-${RUN}`]: "",
    "out/_LINEAGE-claimed": "",
    "out/_writers/claimed/_claim": "",
  });
  const file = await storageFor(baseDir).stat(`${baseDir}/map-${RUN}.jsonl`);
  const { letters, staying } = await selectLetters([file!], {
    graph: logicalGraph(stages, { baseDir }),
    isOwnJob: (name) => name === "nightly",
    renamed: new Map([["old", "map"]]),
    unfinishedRun: "open",
  });
  expect([...Object.keys(letters), ...staying.map(({ reason }) => reason)]).toEqual([expected]);
});
