import { InvalidJobError } from "../../support/errors.ts";
import { count } from "../../support/units.ts";

const MAX_LISTED = 50;
const MAX_QUOTED_CHARS = 60;

export type Path = (string | number)[];

/** Something wrong in a manifest. `message` continues the field's name and ends with the fix. */
export interface Finding {
  path: Path;
  message: string;
  /** It says that the mapping at `path` lacks something, which an invalid field in it would explain. */
  lacks?: boolean;
  /** For a misspelt field: the one that was probably meant. */
  meant?: string;
}

/** A finding as it is reported. */
export interface ValidationError {
  path: Path;
  /** The path as people write it, with stages and pools by name: `spec.stages[decode].map.use`. */
  field: string;
  message: string;
  line?: number;
  column?: number;
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function valueAt(root: unknown, path: Path): unknown {
  let value = root;
  for (const key of path) {
    if (typeof value !== "object" || value === null || !Object.hasOwn(value, key)) return undefined;
    value = (value as Record<string | number, unknown>)[key];
  }
  return value;
}

export function startsWith(path: Path, prefix: Path): boolean {
  return prefix.every((key, index) => path[index] === key);
}

/** A user's text in quotes, on one line and of bounded length. */
export function quote(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_CHARS ? `${text.slice(0, MAX_QUOTED_CHARS)}…` : text);
}

export function withFields(manifest: unknown, findings: Finding[]): ValidationError[] {
  return findings.map(({ path, message }) => ({ path, field: fieldName(manifest, path), message }));
}

function fieldName(root: unknown, path: Path): string {
  const parts = path.map((key, index) => {
    if (typeof key === "string") return /^[\w-]{1,63}$/.test(key) ? `.${key}` : `[${quote(key)}]`;
    const name = valueAt(root, [...path.slice(0, index + 1), "name"]);
    return typeof name === "string" && /^[A-Za-z][\w-]{0,62}$/.test(name) ? `[${name}]` : `[${key}]`;
  });
  return parts.join("").replace(/^\./, "") || "The manifest";
}

/** A line for each error, which starts `job.yaml:12:7:` where the place is known. */
export function describeErrors(errors: ValidationError[], file?: string): string {
  const lines = errors.slice(0, MAX_LISTED).map(({ field, message, line, column }) => {
    const place = [file, line, column].filter((part) => part !== undefined).join(":");
    return `${place && `${place}: `}${field} ${message}`;
  });
  const rest = errors.length - lines.length;
  return [...lines, ...(rest > 0 ? [`… and ${count(rest, "more error")}.`] : [])].join("\n");
}

export function invalidSpec(message: string, options?: ErrorOptions): InvalidJobError {
  return new InvalidJobError("InvalidSpec", message, options);
}

/** The error for a manifest whose file, and so whose lines, are not known. */
export function invalidJob(reason: string, manifest: unknown, findings: Finding[]): InvalidJobError {
  return new InvalidJobError(reason, describeErrors(withFields(manifest, findings)));
}
