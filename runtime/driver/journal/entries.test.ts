import { readdirSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { recordsOf } from "../../../test/simulator/world.ts";
import { folderWith, removeFolders } from "../../../test/support/data/formats.ts";
import { prepareJob } from "../../plan/prepare.ts";
import type { LedgerRecord } from "../../protocol/journal.ts";
import { applyRecord, createLedger, snapshotRecords } from "../../scheduler/index.ts";
import { API_VERSION, KIND } from "../../spec/schema/job.ts";
import { parseJob } from "../../spec/validate/validate.ts";
import { storageFor } from "../../storage/registry.ts";
import { MiB } from "../../support/units.ts";
import { journalOf, ledgerOf, peekJournal, removeStateTemps, type RunEntry, runOf } from "./entries.ts";

afterAll(removeFolders);

test("a journal that is compacted during its listing gives the same ledger", async () => {
  const dir = folderWith({});
  const stages = [
    { name: "in", read: { format: "binary", path: "in" } },
    { name: "save", write: { format: "parquet", path: "out" } },
  ];
  const { spec } = parseJob({
    apiVersion: API_VERSION,
    kind: KIND,
    metadata: { name: "j" },
    spec: { stages },
  });
  const { plan, code } = await prepareJob(spec, { codeDir: dir, bufferLimit: 1024 * MiB });
  const head: RunEntry = { kind: "run", run: "r", job: "j", plan, code };
  const [journal, ledger] = [journalOf(dir), createLedger(plan)];
  await journal.seal();
  await journal.reset([head]);
  let compactions = 0;
  journal.compacted = () => {
    compactions++;
    return [head, ...snapshotRecords(ledger)];
  };

  for (let at = 0; at < 7; at++) {
    const files = [{ url: `/in/${at}`, size: at, version: "v".repeat(1.5 * MiB) }];
    const records: LedgerRecord[] = [
      { kind: "listed", stage: 0, splits: [{ files }], last: at === 6 },
      { kind: "created", stage: 0, inputs: [] },
    ];
    for (const record of records) {
      applyRecord(ledger, record);
      journal.append(record);
    }
    await journal.commit();
    const history = await peekJournal(dir);
    const replayed = await ledgerOf(plan, history);
    expect(runOf(history)?.run).toBe("r");
    expect([...recordsOf(replayed)]).toEqual([...recordsOf(ledger)]);
  }
  expect(compactions).toBeGreaterThan(0);
});

test("a driver's cleaning does not fail another's attempt to seal the journal", async () => {
  const folder = folderWith({ ".headrace-tmp-12-abc-0": "", "journal/.headrace-tmp-12-abc-1": "" });
  const names = Array.from({ length: 20 }, (_, position) => String(position));
  const creates = names.map((name) =>
    storageFor(folder).create(`${folder}/journal/${name}`, Uint8Array.of(1)),
  );
  await removeStateTemps(folder);
  expect(await Promise.all(creates)).not.toContain(false);
  expect([readdirSync(folder), readdirSync(`${folder}/journal`).sort()]).toEqual([["journal"], names.sort()]);
});
