import { objectName } from "../schema/fields.ts";
import { type Finding, valueAt } from "./errors.ts";

interface Names {
  name?: string;
  generateName?: string;
}

/** A cluster adds a random suffix to `generateName`. A local run does not, so that it finds its state folder again. */
export function nameOf({ name, generateName = "" }: Names): string {
  return name ?? generateName.replace(/-+$/, "");
}

export function nameFindings(draft: unknown): Finding[] {
  const names = (valueAt(draft, ["metadata"]) ?? {}) as Names;
  if (names.name !== undefined) return [];
  if (names.generateName === undefined) {
    const message = "is missing. Give the job a name, or a generateName such as nightly-.";
    return [{ path: ["metadata", "name"], message, lacks: true }];
  }
  if (objectName.safeParse(nameOf(names)).success) return [];
  const message = "must be lower-case letters, digits, - and dots, such as nightly-.";
  return [{ path: ["metadata", "generateName"], message }];
}
