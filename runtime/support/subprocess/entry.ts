import { extname } from "node:path";
import { fileURLToPath } from "node:url";

/**
 * The path of a module to run as a process or thread, such as `executor/main`, under `runtime`.
 * It ends in `.ts` in a checkout and in `.js` once built.
 */
export function entryPath(name: string): string {
  return fileURLToPath(new URL(`../../${name}${extname(import.meta.url)}`, import.meta.url));
}
