import type { Change } from "../../plan/versions/changes.ts";
import { InvalidJobError } from "../../support/errors.ts";
import type { DriverOptions } from "../api.ts";

const MAX_CHANGES = 10;

/** What each choice would do, as the end of a sentence that begins with "To". */
export interface Choices {
  keep: string;
  redo: string;
}

/** "a; b; and 3 more". */
export function listChanges(clauses: string[]): string {
  const distinct = [...new Set(clauses)];
  const more = distinct.length > MAX_CHANGES ? `; and ${distinct.length - MAX_CHANGES} more` : "";
  return distinct.slice(0, MAX_CHANGES).join("; ") + more;
}

/** Names the changes after `opening`, and gives the command for each way to go on. */
export function refusal(
  { commandFor = (choice) => `onChange: ${choice}` }: Pick<DriverOptions, "commandFor">,
  opening: string,
  changes: Change[],
  choices: Choices,
): InvalidJobError {
  const ways = changes.every(({ canKeep }) => canKeep) ? (["keep", "redo"] as const) : (["redo"] as const);
  const lines = [
    `${opening}: ${listChanges(changes.map(({ what }) => what))}. Undo the change, or say how to go on.`,
    ...ways.map((choice) => `To ${choices[choice]}:\n  ${commandFor(choice)}`),
  ];
  if (ways.length === 1) lines.push("keep does not apply, since more than a function has changed.");
  return new InvalidJobError("JobChanged", lines.join("\n"));
}
