import type { ReadSpec, WriteSpec } from "../schema/io.ts";
import { exactlyOneOf, locationFindings, under } from "./common.ts";
import type { DraftStage } from "./draft.ts";
import type { Finding } from "./errors.ts";
import { type FieldProblem, readProblems, writeProblems } from "./io-options.ts";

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
