import { isMapping, valueAt } from "../../runtime/spec/validate/errors.ts";

/** The field that tells which entries of two lists are the same thing. */
const MERGE_KEYS = new Map([
  ["containers", "name"],
  ["initContainers", "name"],
  ["volumes", "name"],
  ["imagePullSecrets", "name"],
  ["volumeMounts", "mountPath"],
  ["ports", "containerPort"],
  ["tolerations", "key"],
  ["env", "name"],
]);

/** An entry of these lists is one of several alternatives, so two of them cannot be mixed. */
const REPLACED_WHOLE = new Set(["volumes", "env", "tolerations", "volumeMounts"]);

type Fields = Record<string, unknown>;

/** What a template says of the container with this name. */
export function containerIn(template: unknown, name: string): Fields {
  const containers = [valueAt(template, ["spec", "containers"])].flat().filter(isMapping);
  return containers.find((container) => container.name === name) ?? {};
}

/**
 * Lays a user's partial template over ours, much as `kubectl patch` would: mappings merge, named entries
 * merge by name, `null` removes, and anything else replaces. The API server validates the result.
 */
export function mergeTemplate<T>(base: T, template: unknown): T {
  return merge(base, template, "") as T;
}

function merge(base: unknown, over: unknown, field: string): unknown {
  if (over === undefined) return base;
  if (Array.isArray(base) && Array.isArray(over)) return mergeLists(base, over, field);
  if (!isMapping(base) || !isMapping(over)) return over;
  const merged = new Map(Object.entries(base));
  for (const [name, value] of Object.entries(over)) {
    if (value === null) merged.delete(name);
    else merged.set(name, merge(merged.get(name), value, name));
  }
  return Object.fromEntries(merged);
}

function mergeLists(base: unknown[], over: unknown[], field: string): unknown[] {
  if (field === "envFrom") return [...base, ...over];
  const key = MERGE_KEYS.get(field);
  if (key === undefined) return over;
  const same = (a: unknown, b: unknown) => isMapping(a) && isMapping(b) && a[key] === b[key];
  const kept = base.map((entry) => {
    const match = over.find((other) => same(entry, other));
    return REPLACED_WHOLE.has(field) ? (match ?? entry) : merge(entry, match, "");
  });
  return [...kept, ...over.filter((other) => !base.some((entry) => same(entry, other)))];
}
