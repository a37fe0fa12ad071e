import { z } from "zod";
import { closest, suggestion } from "../../support/suggest.ts";
import { count } from "../../support/units.ts";
import { type Finding, isMapping, type Path, quote, valueAt } from "./errors.ts";

type RawIssue = z.core.$ZodRawIssue;

/** An input with more errors than this is hardly a manifest, and suggestions would only take time. */
export const MAX_FINDINGS = 1000;

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping",
  record: "a mapping",
};

/** Where `value` departs from `schema`, in words that name the fix. */
export function shapeFindings(schema: z.ZodType, value: unknown): Finding[] {
  const issues = schema.safeParse(value, { error: explain }).error?.issues ?? [];
  let unknown = 0;
  const findings = issues.slice(0, MAX_FINDINGS).flatMap((issue): Finding[] => {
    const path = issue.path as Path;
    if (issue.code === "invalid_key")
      return [{ path, message: `is not a usable name: it ${issue.issues[0]?.message}` }];
    if (issue.code !== "unrecognized_keys")
      return [{ path, message: issue.message.replace(/[^.?]$/, "$&.") }];
    return issue.keys.slice(0, Math.max(0, MAX_FINDINGS - unknown)).map((key) => {
      unknown++;
      const meant = closest(key, Object.keys(fieldsOf(schemaAt(schema, path))));
      const message = `is not a known field. ${fixForUnknown(schema, value, path, key)}`;
      return { path: [...path, key], message, meant };
    });
  });
  const explained = new Set(meantPaths(findings).map(String));
  return findings.filter(({ path }) => valueAt(value, path) !== undefined || !explained.has(String(path)));
}

/** A misspelt field is one error, not also a missing one. */
export function meantPaths(findings: Finding[]): Path[] {
  return findings.flatMap(({ path, meant }) => (meant ? [path.with(-1, meant)] : []));
}

function fixForUnknown(root: z.ZodType, value: unknown, path: Path, key: string): string {
  const fields = fieldsOf(schemaAt(root, path));
  const parentPath = path.slice(0, -1);
  if (path.length > 0 && Object.hasOwn(fieldsOf(schemaAt(root, parentPath)), key)) {
    return `Move it out one level, beside "${path.at(-1)}".`;
  }
  const homes = Object.keys(fields).filter((name) => Object.hasOwn(fieldsOf(fields[name]), key));
  const home = homes.find((name) => valueAt(value, [...path, name]) !== undefined);
  if (home) return `Move it under "${home}".`;
  if (homes.length === 1 && !closest(key, Object.keys(fields))) return `Move it under "${homes[0]}".`;
  return suggestion(key, Object.keys(fields));
}

function unwrap(schema: unknown): unknown {
  return schema instanceof z.ZodOptional || schema instanceof z.ZodDefault ? unwrap(schema.unwrap()) : schema;
}

function fieldsOf(schema: unknown): Record<string, unknown> {
  const inner = unwrap(schema);
  return inner instanceof z.ZodObject ? inner.shape : {};
}

function schemaAt(root: z.ZodType, path: Path): unknown {
  return path.reduce<unknown>((schema, key) => {
    const inner = unwrap(schema);
    if (inner instanceof z.ZodArray) return inner.element;
    return inner instanceof z.ZodRecord ? inner.valueType : fieldsOf(inner)[key];
  }, root);
}

/** The message for an issue whose schema has none of its own. */
function explain(issue: RawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      return wrongType(issue.expected, issue.input);
    case "invalid_value":
      return wrongChoice(issue.values.map(String), issue.input);
    case "too_small":
      if (issue.origin === "string" || issue.origin === "array") {
        return issue.minimum === 1
          ? "must not be empty."
          : `must have a length of at least ${issue.minimum}.`;
      }
      return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}, not ${shown(issue.input)}.`;
    case "too_big":
      return tooBig(Number(issue.maximum), issue.input);
    case "invalid_union": {
      const types = issue.errors
        .flat()
        .flatMap((one) => (one.code === "invalid_type" && !one.path.length ? [one.expected] : []));
      const inner = issue.errors.flat().find((one) => one.code !== "invalid_type" || one.path.length > 0);
      if (inner) return inner.path.length ? `has an item that ${inner.message}` : inner.message;
      return `must be ${types.map((type) => TYPE_NAMES[type] ?? type).join(" or ")}, not ${shown(issue.input)}.`;
    }
    default:
      return undefined;
  }
}

function tooBig(maximum: number, input: unknown): string {
  if (typeof input === "string") return `has ${count(input.length, "character")}. Shorten it to ${maximum}.`;
  if (Array.isArray(input)) return `has ${count(input.length, "item")}. The most allowed is ${maximum}.`;
  return `must be at most ${maximum}, not ${shown(input)}.`;
}

function wrongType(expected: string, input: unknown): string {
  const wanted = TYPE_NAMES[expected] ?? expected;
  if (input === undefined) return `is missing. Add it, as ${wanted}.`;
  return `must be ${wanted}, not ${shown(input)}.${typeFix(expected, input)}`;
}

function typeFix(expected: string, input: unknown): string {
  if (expected === "string" && typeof input !== "object") return " Put it in quotes.";
  if (expected === "array" && isMapping(input)) return ' Start each item with "- ".';
  if (typeof input !== "string") return "";
  if (expected === "array") return " Put it in brackets.";
  const isBare = expected === "boolean" ? /^(true|false)$/ : /^-?\d+(\.\d+)?$/;
  return ["boolean", "number", "int"].includes(expected) && isBare.test(input) ? " Remove the quotes." : "";
}

function wrongChoice(choices: string[], input: unknown): string {
  const all = choices.length === 1 ? choices.join() : `one of: ${choices.join(", ")}`;
  if (input === undefined) return `is missing. Set it to ${all}.`;
  const near = typeof input === "string" && choices.length > 1 ? closest(input, choices) : undefined;
  return `cannot be ${shown(input)}. ${near ? `Did you mean "${near}"?` : `Set it to ${all}.`}`;
}

function shown(value: unknown): string {
  if (typeof value === "string") return quote(value);
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (value === null || value === undefined) return "empty";
  return Array.isArray(value) ? "a list" : "a mapping";
}
