import { parseDocument } from "yaml";
import { orUndefined } from "../../support/errors.ts";
import { suggestion } from "../../support/suggest.ts";
import { invalidSpec, isMapping, type Path, quote } from "../validate/errors.ts";

const SEGMENT = /\[([^\]]+)\]|((?:\\.|[^.[\\])+)/g;
const ROOTS = new Set(["spec", "metadata"]);

/** One `--set`, applied. */
export interface Override {
  path: Path;
  /** The outermost field that it added or replaced. */
  changed: Path;
  /** The value as it was typed. */
  text: string;
}

/**
 * Applies `PATH=VALUE` to a manifest in place. The path starts inside `spec` unless it says otherwise,
 * and picks from a list by name or by number. The value is YAML.
 */
export function applyOverride(manifest: unknown, assignment: string): Override {
  const equals = assignment.indexOf("=");
  const target = equals < 0 ? assignment : assignment.slice(0, equals);
  const refuse = (problem: string) => invalidSpec(`--set ${quote(target)} ${problem}`);
  const keys = [...target.matchAll(SEGMENT)].map(([, picked, key]) => picked ?? key!.replace(/\\(.)/g, "$1"));
  if (equals < 0 || keys.length === 0)
    throw refuse("must be PATH=VALUE, such as stages.photos.read.path=./in.");
  if (keys.includes("__proto__")) throw refuse("names __proto__, which is not a field.");
  if (!ROOTS.has(keys[0]!)) keys.unshift("spec");

  const text = assignment.slice(equals + 1);
  const path: Path = [];
  let parent = manifest;
  let added: Path | undefined;
  for (const [depth, key] of keys.entries()) {
    if (!isMapping(parent) && !Array.isArray(parent))
      throw refuse(`goes below "${keys[depth - 1] ?? "the manifest"}", which has no fields.`);
    const index = Array.isArray(parent) ? findItem(parent, key, path.at(-1) === "env") : key;
    if (index === -1)
      throw refuse(`finds no ${quote(key)} in ${keys[depth - 1]}. ${suggestion(key, namesIn(parent))}`);
    const fields = parent as Record<string | number, unknown>;
    path.push(index);
    if (!Object.hasOwn(fields, index)) added ??= [...path];
    if (depth === keys.length - 1) fields[index] = parseValue(text);
    else if (!Object.hasOwn(fields, index) || fields[index] === null)
      fields[index] = path.join() === "spec,env" ? [] : {};
    // An anchor's mapping is shared by all of its aliases, and only this use of it should change.
    else if (typeof fields[index] === "object") fields[index] = shallowCopy(fields[index]);
    parent = fields[index];
  }
  return { path, changed: added ?? path, text };
}

function shallowCopy(value: unknown): unknown {
  return Array.isArray(value) ? [...value] : { ...(value as object) };
}

function namesIn(list: unknown): string[] {
  return (list as unknown[]).map((item, index) =>
    isMapping(item) && typeof item.name === "string" ? item.name : String(index),
  );
}

function findItem(list: unknown[], key: string, addIfMissing: boolean): number {
  const named = list.findIndex((item) => isMapping(item) && item.name === key);
  if (named >= 0) return named;
  if (/^\d+$/.test(key)) return Number(key) < list.length ? Number(key) : -1;
  return addIfMissing ? list.push({ name: key }) - 1 : -1;
}

/** Text stays as typed unless it is clearly something else: a glob or a prompt is not YAML. */
function parseValue(text: string): unknown {
  if (/^(true|false|null|-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?)$/.test(text))
    return JSON.parse(text);
  if (!/^[[{"']/.test(text)) return text;
  const document = parseDocument(text, { logLevel: "error" });
  return document.errors.length > 0 ? text : (orUndefined(() => document.toJS()) ?? text);
}
