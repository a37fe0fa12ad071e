import { LETTER_VERSION } from "../../protocol/work.ts";
import type { Step } from "../../protocol/plan.ts";
import { hiveReader } from "../files/layout/hive.ts";
import { type DeadLetter, tableOfLetter } from "./letter.ts";

/** Why a letter cannot be given to its stage again. */
export type LetterFlaw = "Damaged" | "OldVersion" | "NewVersion" | "NoRow" | "CannotParse" | "PartlyEmitted";

/** Each completes "3 rows …". */
export const FLAWS: Record<LetterFlaw, string> = {
  Damaged: "whose line is damaged",
  OldVersion: "written by a release that kept no types and cut rows at 4,096 characters",
  NewVersion: "written by a later release of Headrace",
  NoRow: "with a value that no column type holds, so that the row was not kept",
  CannotParse: "that a read rejected, and that cannot be parsed apart from the file",
  PartlyEmitted: "whose first outputs were delivered, and which the stage may not give in the same way again",
};

export function versionFlaw({ version = 1 }: DeadLetter): LetterFlaw | undefined {
  if (version === LETTER_VERSION) return undefined;
  return version < LETTER_VERSION ? "OldVersion" : "NewVersion";
}

/** Nothing if `step` can take the letter's row as it would have in the first place. */
export function flawOfLetter(letter: DeadLetter, step: Step, deterministic: boolean): LetterFlaw | undefined {
  if (step.kind === "read") {
    // A line of CSV needs its file's header, and a Hive folder's types come from the whole listing.
    const isJson = step.read.format === "jsonl" || step.read.format === "json";
    const isWhole = letter.data !== undefined && !letter.arrow;
    return isJson && isWhole && hiveReader(step.read)(letter.source).size === 0 ? undefined : "CannotParse";
  }
  if (!letter.arrow) return "NoRow";
  if (!tableOfLetter(letter)) return "Damaged";
  const yieldsByRow = step.kind === "flatMap" || (step.kind === "mapBatches" && step.batchSize === 1);
  return letter.emitted && !(yieldsByRow && deterministic) ? "PartlyEmitted" : undefined;
}
