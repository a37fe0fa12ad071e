import {
  type CompactStep,
  type Edge,
  type PhysicalStage,
  type Plan,
  type Step,
  withNeighbours,
} from "../../protocol/plan.ts";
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

/** Versions 1 and 2 had no edges. A stage listed its inputs, and compaction was a step of the kind `rewrite`. */
interface OldPlan extends Omit<Plan, "stages" | "edges"> {
  stages: OldStage[];
}

interface OldStage extends Omit<PhysicalStage, "steps" | "inputs" | "consumers" | "rewrites"> {
  steps: (Step | (Omit<CompactStep, "kind"> & { kind: "rewrite" }))[];
  inputs: number[];
  consumers: number[];
  /** For compaction: the id of its sink. */
  rewrites?: number;
}

function oldEdgesInto({ id: to, inputs, rewrites, steps: [first] }: OldStage, stages: OldStage[]): Edge[] {
  if (rewrites !== undefined) return [{ from: rewrites, to, kind: "compact", storage: "durable" }];
  // Only their names tied the read of a cache to the stages that filled it.
  const fill = stages.find(({ name }) => name === `${first!.name}:fill:rewrite`);
  if (fill) return [{ from: fill.id, to, kind: "cache", storage: "durable" }];
  const kind = first!.kind === "serve" ? "serve" : "forward";
  return inputs.map((from) => ({ from, to, kind, storage: "buffer" }));
}

/** A plan of any version, in the form of the present one. */
export function upgradePlan(plan: Plan | OldPlan): Plan {
  if ("edges" in plan) return plan;
  const edges = plan.stages.flatMap((stage) => oldEdgesInto(stage, plan.stages));
  const stages = plan.stages.map(
    ({ inputs: _inputs, consumers: _consumers, rewrites: _rewrites, ...stage }) => ({
      ...stage,
      steps: stage.steps.map((step): Step => (step.kind === "rewrite" ? { ...step, kind: "compact" } : step)),
    }),
  );
  return { ...plan, stages: withNeighbours(stages, edges), edges };
}
