import type { JobSpecInput } from "../schema/job.ts";
import { type Finding, isMapping, type Path, valueAt } from "./errors.ts";

export const MAX_NESTING = 64;
const MAX_VALUES = 1_000_000;

type Loose<T> = T extends (infer Item)[]
  ? Loose<Item>[]
  : T extends object
    ? { [Key in keyof T]?: Loose<T[Key]> }
    : T;

/** A spec without its invalid fields. Anything may be missing, but what is there is well formed. */
export type Draft = Loose<JobSpecInput>;
export type DraftStage = NonNullable<Draft["stages"]>[number];

/** Removes the field at `path`. A stage or pool is emptied instead, so that the others keep their indexes. */
export function removeField(root: unknown, path: Path): void {
  const key = path.at(-1);
  const parentPath = path.slice(0, -1);
  const parent = valueAt(root, parentPath);
  if (typeof key === "string" && isMapping(parent)) delete parent[key];
  if (typeof key !== "number" || !Array.isArray(parent)) return;
  if (parent.some(isMapping) && parentPath.length === 2) parent[key] = {};
  else removeField(root, parentPath);
}

/** Refuses what JSON cannot hold, and what YAML aliases have made too deep or too large, before anything else walks it. */
export function sizeFinding(root: unknown): Finding | undefined {
  let values = 0;
  const path: Path = [];

  function visit(value: unknown): Finding | undefined {
    if (++values > MAX_VALUES) {
      return {
        path: [],
        message: `holds more than ${MAX_VALUES.toLocaleString("en-US")} values. Move the data to a file.`,
      };
    }
    if (path.length > MAX_NESTING) {
      return {
        path: path.slice(0, 6),
        message: `is nested more than ${MAX_NESTING} levels deep. Flatten it.`,
      };
    }
    if (typeof value === "number" && !Number.isFinite(value)) {
      return { path: [...path], message: `is ${value}, which JSON cannot hold. Give a finite number.` };
    }
    if (typeof value === "bigint" || typeof value === "function") {
      return { path: [...path], message: `is a ${typeof value}, which JSON cannot hold. Give it as text.` };
    }
    if (typeof value !== "object" || value === null) return undefined;
    for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      path.push(key);
      const finding = visit(item);
      if (finding) return finding;
      path.pop();
    }
    return undefined;
  }

  return visit(root);
}
