import { globSync, readFileSync } from "node:fs";
import { join, posix, relative } from "node:path";
import { parseAst } from "vitest/node";

/** One file of the repository. Paths are relative to its root. */
export interface Source {
  path: string;
  /** Empty unless the file is TypeScript or JavaScript. */
  text: string;
  /** The paths of the repository's files that it imports, and the names of other modules. */
  imports: string[];
}

const CODE = /\.m?[jt]s$/;
const IMPORTING_NODES = new Set([
  "ImportDeclaration",
  "ImportExpression",
  "TSImportType",
  "ExportNamedDeclaration",
  "ExportAllDeclaration",
]);

/** Finds static, dynamic and type-only imports, and re-exports. It cannot follow an import of a computed name. */
export function parseSource(path: string, text: string): Source {
  const imports = new Set<string>();
  const visit = (node: object) => {
    const { type = "", source } = node as { type?: string; source?: { value?: unknown } | null };
    const name = IMPORTING_NODES.has(type) && source?.value;
    if (typeof name === "string") imports.add(name.startsWith(".") ? posix.join(path, "..", name) : name);
    for (const child of Object.values(node)) if (child && typeof child === "object") visit(child);
  };
  visit(parseAst(text, { lang: "ts" }, path));
  return { path, text, imports: [...imports] };
}

/** Reads every file under these folders of `root`. */
export function readSources(root: string, folders: string[]): Source[] {
  return globSync(
    folders.map((folder) => `${folder}/**`),
    { cwd: root, withFileTypes: true },
  )
    .filter((entry) => entry.isFile() && !/__pycache__|node_modules/.test(relative(root, entry.parentPath)))
    .map(({ parentPath, name }) => {
      const file = join(parentPath, name);
      return parseSource(relative(root, file), CODE.test(name) ? readFileSync(file, "utf8") : "");
    });
}
