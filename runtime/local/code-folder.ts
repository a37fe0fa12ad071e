import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Draft } from "../spec/validate/draft.ts";

interface CodeFolder {
  path: string;
  remove: () => void;
}

/**
 * The folder that modules load from: the manifest's own, unless the manifest holds its code. That is
 * written to a new folder, with links to all else beside the manifest, so that relative paths still work.
 */
export function openCodeFolder(
  { code }: Draft,
  dir: string,
  configMaps: Record<string, Record<string, string>> = {},
): CodeFolder {
  const name = code?.configMap ?? "";
  const files = code?.files ?? (Object.hasOwn(configMaps, name) ? configMaps[name] : undefined);
  if (!files) return { path: dir, remove() {} };
  const path = realpathSync(mkdtempSync(join(tmpdir(), "headrace-code-")));
  const remove = () => rmSync(path, { recursive: true, force: true });
  try {
    for (const [file, text = ""] of Object.entries(files)) {
      if (!join(path, file).startsWith(`${path}/`)) continue;
      mkdirSync(dirname(join(path, file)), { recursive: true });
      writeFileSync(join(path, file), text);
    }
    linkTheRest(dir, path);
    linkPackages(dir, path);
  } catch (error) {
    remove();
    throw error;
  }
  return { path, remove };
}

/** Node looks for packages in the folders above, too, and the new folder has other parents. */
function linkPackages(from: string, to: string): void {
  const [source, target] = [join(from, "node_modules"), join(to, "node_modules")];
  if (existsSync(target)) return;
  if (existsSync(source)) symlinkSync(source, target);
  else if (dirname(from) !== from) linkPackages(dirname(from), to);
}

function linkTheRest(from: string, to: string): void {
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (source === to) continue;
    if (!existsSync(target)) symlinkSync(source, target);
    else if (entry.isDirectory() && statSync(target).isDirectory()) linkTheRest(source, target);
  }
}
