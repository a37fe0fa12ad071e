// What decides the rows that each stage gives, and how that differs between two starts of a job. Journals and sinks store
// these versions, so a change to their shape or to how they are computed needs a migration.
import { isDeepStrictEqual } from "node:util";

/** It holds digests and the names of files, but no value from `with`, which may be a secret. */
export interface StageVersion {
  /** The stages whose rows it takes. */
  inputs: string[];
  /** A digest of each field that decides its rows, by names such as `with` and `read.path`. */
  fields: Record<string, string>;
  /** The SHA-256 of its module and of each local import, by path. */
  code: Record<string, string>;
  /** The version of each file or model that its `with` names, by that name. */
  files: Record<string, string>;
}

/** By the name of the manifest's stage. */
export type StageVersions = Record<string, StageVersion>;

export interface Change {
  stage: string;
  /** A clause, such as `model.py has changed`. Stages that share a file have the same one. */
  what: string;
  /** Whether rows from before and after it can be results of one run. */
  canKeep: boolean;
}

/** The version of a file that storage would not describe. It counts as unchanged. */
export const UNKNOWN_VERSION = "unknown";

/** These alter what a function gives. The other fields alter which rows there are, or where they go. */
const KEEPABLE = new Set([
  "its function",
  "with",
  "schema",
  "batchSize",
  "batchFormat",
  "write.module",
  "write.export",
  "write.with",
]);

export function changesBetween(before: StageVersions, now: StageVersions): Change[] {
  return changedKeys(before, now).flatMap((stage) => {
    const [old, current] = [own(before, stage), own(now, stage)];
    if (old && current) return stageChanges(stage, old, current);
    return { stage, what: `stage "${stage}" is ${old ? "gone" : "new"}`, canKeep: false };
  });
}

function stageChanges(stage: string, before: StageVersion, now: StageVersion): Change[] {
  const differs = (field: string) => ({
    stage,
    what: `stage "${stage}" differs in ${field}`,
    canKeep: KEEPABLE.has(field),
  });
  const files = [
    ...changedKeys(before.code, now.code).map((name) => describeFile(name, before.code, now.code)),
    // With other arguments, other files may be named.
    ...(before.fields.with === now.fields.with ? fileChanges(before.files, now.files) : []),
  ];
  return [
    ...(isDeepStrictEqual(before.inputs, now.inputs) ? [] : [differs("inputs")]),
    ...changedKeys(before.fields, now.fields).map(differs),
    ...files.map((what) => ({ stage, what, canKeep: true })),
  ];
}

/** A file that was not there before is no change: the stage cannot have read it, and has probably written it. */
export function fileChanges(before: StageVersion["files"], now: StageVersion["files"]): string[] {
  return changedKeys(before, now)
    .filter((name) => Object.hasOwn(before, name) && ![before[name], now[name]].includes(UNKNOWN_VERSION))
    .map((name) => describeFile(name, before, now));
}

function describeFile(name: string, before: object, now: object): string {
  if (!Object.hasOwn(now, name)) return `${name} is gone`;
  return `${name} ${Object.hasOwn(before, name) ? "has changed" : "is new"}`;
}

export function changedKeys(before: object, now: object): string[] {
  const keys = new Set([...Object.keys(before), ...Object.keys(now)]);
  return [...keys].filter((key) => !isDeepStrictEqual(own(before, key), own(now, key)));
}

function own<Value>(record: Record<string, Value> | object, key: string): Value | undefined {
  return Object.hasOwn(record, key) ? (Reflect.get(record, key) as Value) : undefined;
}
