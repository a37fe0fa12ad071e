import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { tensor } from "../../data/types/tensor.ts";
import { orUndefined } from "../../support/errors.ts";
import { isObject } from "./values.ts";

/** A value that a worker has too, so that a module imports it instead of copying it. */
export interface Importable {
  /** The module to import, unless it starts at the global object. */
  from?: string;
  /** Whether the path starts at the module's default export, instead of at its namespace. */
  isDefault?: boolean;
  path: string[];
}

const NODE_MODULES = (
  "assert assert/strict buffer child_process crypto dns dns/promises events fs fs/promises http https module net os " +
  "path perf_hooks process querystring readline readline/promises stream stream/consumers stream/promises " +
  "string_decoder timers timers/promises tls url util v8 vm worker_threads zlib"
).split(" ");
const LAZY_GLOBALS = ["Buffer", "crypto", "fetch", "performance", "process", "TextDecoder", "TextEncoder"];

const require = createRequire(import.meta.url);
let builtins: Map<unknown, Importable> | undefined;

/** Where every worker finds this value: among the globals, in one of Node's modules, or in "headrace". */
export function findBuiltin(value: object): Importable | undefined {
  if (!builtins) {
    builtins = new Map<unknown, Importable>([[tensor, { from: "headrace", path: ["tensor"] }]]);
    for (const name of LAZY_GLOBALS) builtins.set(Reflect.get(globalThis, name), { path: [name] });
    for (const name of NODE_MODULES) {
      const exports: unknown = require(`node:${name}`);
      add(builtins, exports, { from: `node:${name}`, isDefault: true, path: [] }, 1);
    }
    // What a program adds to the global object is enumerable, and is not in a worker.
    for (const [name, { value: global, enumerable }] of Object.entries(
      Object.getOwnPropertyDescriptors(globalThis),
    ))
      if (!enumerable && name !== "globalThis") add(builtins, global, { path: [name] }, 2);
    builtins.set(globalThis, { path: [] });
  }
  return builtins.get(value);
}

function add(known: Map<unknown, Importable>, value: unknown, importable: Importable, depth: number): void {
  if (!isObject(value)) return;
  if (!known.has(value)) known.set(value, importable);
  if (depth === 0) return;
  for (const [name, { value: inner }] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
    // A program's arguments are not a worker's, and the rest are Node's private or retired parts.
    if (/^(_|argv$|execArgv$|mainModule$)/.test(name)) continue;
    add(known, inner, { ...importable, path: [...importable.path, name] }, depth - 1);
  }
}

export interface Package {
  name: string;
  /** Missing for one of Node's own modules. */
  root?: string;
}

/** The package that a script belongs to, unless it is the user's own. */
export function packageOf(file: string): Package | undefined {
  if (file.startsWith("node:")) return { name: file };
  const [, root, name] = /^(.*\/node_modules\/((?:@[^/]+\/)?[^/]+))\//.exec(file) ?? [];
  return name === undefined ? undefined : { name, root };
}

/** How a package's main entry exports a value, if it does. */
export function findExport(value: object, { name, root }: Package): Importable | undefined {
  if (root === undefined) return undefined;
  // Workers get the engine's Arrow, whichever copy this program has.
  if (name === "apache-arrow" && typeof value === "function")
    return value.name in require(name) ? { from: name, path: [value.name] } : undefined;
  const manifest = Object(orUndefined(() => JSON.parse(readFileSync(join(root, "package.json"), "utf8"))));
  const imported = entryOf(manifest.exports, "import");
  const entries = [imported ?? ".", entryOf(manifest.exports, "require") ?? "."];
  const modules = entries.map((entry) => orUndefined(() => require(join(root, entry))));
  // This program may hold the CommonJS twin of what a worker imports. Their names are the same.
  const path = modules.map((exports) => pathIn(exports, value)).find(Boolean);
  if (!path) return undefined;
  const isEsm =
    manifest.type === "module" || Reflect.get(Object(modules[0]), Symbol.toStringTag) === "Module";
  const isMain = path.length === 0 && (!isEsm || "default" in Object(modules[0]));
  return { from: name, isDefault: isMain || !isEsm, path };
}

function pathIn(exports: unknown, value: object): string[] | undefined {
  if (exports === value) return [];
  const key = isObject(exports)
    ? Object.keys(exports).find((one) => Reflect.get(exports, one) === value)
    : undefined;
  return key === undefined ? undefined : [key];
}

/** The file that `exports` in a package.json gives Node for the package's own name. */
function entryOf(exports: unknown, condition: "import" | "require"): string | undefined {
  if (!isObject(exports)) return typeof exports === "string" ? exports : undefined;
  return Object.entries(exports)
    .filter(([key]) => [".", "node", condition, "default"].includes(key))
    .map(([, inner]) => entryOf(inner, condition))
    .find(Boolean);
}
