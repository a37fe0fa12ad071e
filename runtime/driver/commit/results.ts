import { mergeColumns } from "../../data/types/merge.ts";
import type { Columns } from "../../data/types/model.ts";
import { mergeOrigins } from "../../protocol/origins.ts";
import { edgesFrom, type PhysicalStage, producerIds, type WriteStep } from "../../protocol/plan.ts";
import type { CommittedFile } from "../../protocol/work.ts";
import type { Ledger } from "../../scheduler/index.ts";

export function sinkStep({ steps }: PhysicalStage): WriteStep | undefined {
  const last = steps.at(-1);
  return last?.kind === "write" ? last : undefined;
}

/** The columns of a stage's output. One that never ran has those of its input if it passes rows through. */
export function knownSchema(ledger: Ledger, stage: PhysicalStage): Columns | undefined {
  const own = ledger.stages[stage.id]!.schema;
  if (own?.length) return own;
  const reshaping = stage.steps.findLastIndex(
    ({ kind }) => kind !== "filter" && kind !== "limit" && kind !== "write",
  );
  const inherited =
    reshaping < 0
      ? producerIds(ledger.plan, stage.id).map((id) => knownSchema(ledger, ledger.plan.stages[id]!) ?? [])
      : [];
  const merged = inherited.reduce((all, columns) => mergeColumns(all, columns, stage.name), []);
  const types = new Map(merged.map(({ name, type }) => [name, type]));
  for (const { schema } of stage.steps.slice(Math.max(0, reshaping))) {
    for (const [name, type] of Object.entries(schema)) types.set(name, type);
  }
  return types.size > 0 ? [...types].map(([name, type]) => ({ name, type })) : own;
}

/** A sink's staged files, with those that were compacted replaced by their results. */
export function finalFiles({ plan, stages }: Ledger, sink: PhysicalStage): CommittedFile[] {
  const { files } = stages[sink.id]!;
  const compaction = edgesFrom(plan, sink.id).find(({ kind }) => kind === "compact");
  if (!compaction) return files;
  const { fileGroups, files: results } = stages[compaction.to]!;
  const kept = new Map(files.map((file) => [file.url, file]));
  const descents = fileGroups.map((group) => {
    // An incremental sink's group may also have files that earlier runs committed.
    const replaced = group.files.flatMap(({ url }) => kept.get(url) ?? []);
    for (const { url } of replaced) kept.delete(url);
    // Only files of the same revisions are merged.
    return { origins: mergeOrigins(replaced.map((file) => file.origins)), revisions: replaced[0]?.revisions };
  });
  return [...kept.values(), ...results.map((file) => ({ ...file, ...descents[file.group!]! }))];
}
