import { type FieldProblem, readProblems, writeProblems } from "../io-checks.ts";
import type { ReadSpec, WriteSpec } from "../io.ts";
import type { Finding } from "../mistake.ts";
import { exactlyOneOf, locationFindings, under } from "./common.ts";
import type { DraftStage } from "./draft.ts";

export function readFindings(read: NonNullable<DraftStage["read"]>): Finding[] {
  const { path } = read;
  return [
    ...exactlyOneOf(read, ["format", "module"]),
    ...under(
      ["path"],
      Array.isArray(path)
        ? path.flatMap((one, index) => under([index], locationFindings(one)))
        : locationFindings(path),
    ),
    ...readProblems(read as ReadSpec).map(toFinding),
  ];
}

export function writeFindings(write: NonNullable<DraftStage["write"]>): Finding[] {
  return [
    ...exactlyOneOf(write, ["format", "module"]),
    ...under(["path"], locationFindings(write.path)),
    ...writeProblems(write as WriteSpec).map(toFinding),
  ];
}

function toFinding({ field, message }: FieldProblem): Finding {
  return { path: [field], message };
}
