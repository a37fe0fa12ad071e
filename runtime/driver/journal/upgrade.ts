import type { CommittedFile, SkippedRow } from "../../protocol/work.ts";
import type { LedgerRecord, Letter, Rejects, Task } from "../../scheduler/ledger.ts";

/** Version 1 held each skipped row in the journal, cut to a few thousand characters. */
type OldRow = Omit<SkippedRow, "letter"> & { data?: string };

type OldRecord =
  | { kind: "skipped"; task: number; rows: OldRow[] }
  | { kind: "results"; stage: number; files: CommittedFile[]; skipped: OldRow[] };

function letterOf({ stage, source, row, error, data }: OldRow): Letter {
  return { line: `${JSON.stringify({ stage, source, row, error, data })}\n` };
}

function rejectsOf(rows: OldRow[]): Rejects[] {
  return [...new Set(rows.map(({ stage }) => stage))].map((stage) => {
    const letters = rows.filter((row) => row.stage === stage).map(letterOf);
    return { stage, rows: letters.length, letters };
  });
}

function upgradeTask(task: Task): Task {
  if (!task.skipped.some((skip) => "error" in skip)) return task;
  const skipped = task.skipped.map(({ stage, key, emitted }) => ({ stage, key, emitted, isArchived: true }));
  return { ...task, skipped };
}

/** A record of any version, in the form of the present one. */
export function upgradeRecord(record: LedgerRecord | OldRecord): LedgerRecord {
  if (record.kind === "live") return { kind: "live", task: upgradeTask(record.task) };
  if (record.kind === "skipped") {
    const { task, rows } = record;
    return {
      kind: "rejected",
      task,
      rows: rows.map((row) => ({
        stage: row.stage,
        key: row.key,
        emitted: row.emitted,
        letter: letterOf(row),
      })),
      last: Object.fromEntries(rows.map(({ stage, source, row, error }) => [stage, { source, row, error }])),
    };
  }
  if (!("skipped" in record)) return record;
  return { kind: "results", stage: record.stage, files: record.files, rejects: rejectsOf(record.skipped) };
}
