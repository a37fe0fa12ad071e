import { createRequire } from "node:module";
import { tensor } from "../../data/types/tensor.ts";
import { isObject } from "./values.ts";

/** A value that a worker has too, so that it is named instead of copied. */
export interface Shared {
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
let everywhere: Map<unknown, Shared> | undefined;

/** Where every worker finds this value: among the globals, in one of Node's modules, or in "headrace". */
export function findEverywhere(value: object): Shared | undefined {
  if (!everywhere) {
    everywhere = new Map<unknown, Shared>([[tensor, { from: "headrace", path: ["tensor"] }]]);
    for (const name of LAZY_GLOBALS) everywhere.set(Reflect.get(globalThis, name), { path: [name] });
    for (const name of NODE_MODULES) {
      const exports: unknown = require(`node:${name}`);
      add(everywhere, exports, { from: `node:${name}`, isDefault: true, path: [] }, 1);
    }
    // What a program adds to the global object is enumerable, and is not in a worker.
    for (const [name, { value: global, enumerable }] of Object.entries(
      Object.getOwnPropertyDescriptors(globalThis),
    ))
      if (!enumerable && name !== "globalThis") add(everywhere, global, { path: [name] }, 2);
    everywhere.set(globalThis, { path: [] });
  }
  return everywhere.get(value);
}

function add(known: Map<unknown, Shared>, value: unknown, shared: Shared, depth: number): void {
  if (!isObject(value)) return;
  if (!known.has(value)) known.set(value, shared);
  if (depth === 0) return;
  for (const [name, { value: inner }] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
    // A program's arguments are not a worker's, and the rest are Node's private or retired parts.
    if (/^(_|argv$|execArgv$|mainModule$)/.test(name)) continue;
    add(known, inner, { ...shared, path: [...shared.path, name] }, depth - 1);
  }
}
