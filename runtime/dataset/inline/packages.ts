import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Shared } from "./shared.ts";
import { isObject } from "./values.ts";

const require = createRequire(import.meta.url);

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
export function findExport(value: object, { name, root }: Package): Shared | undefined {
  if (root === undefined) return undefined;
  // Workers get the engine's Arrow, whichever copy this program has.
  if (name === "apache-arrow" && typeof value === "function")
    return value.name in require(name) ? { from: name, path: [value.name] } : undefined;
  const manifest = Object(attempt(() => JSON.parse(readFileSync(join(root, "package.json"), "utf8"))));
  const imported = entryOf(manifest.exports, "import");
  const entries = [imported ?? ".", entryOf(manifest.exports, "require") ?? "."];
  const modules = entries.map((entry) => attempt(() => require(join(root, entry))));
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

function attempt(load: () => unknown): unknown {
  try {
    return load();
  } catch {
    return undefined;
  }
}
