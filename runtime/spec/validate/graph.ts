import { suggestion } from "../../support/suggest.ts";
import { OPERATIONS } from "../schema/stage.ts";
import type { DraftStage } from "./draft.ts";
import { type Finding, quote } from "./errors.ts";
import { serveFindings } from "./serve.ts";

/** Checks how stages connect. `whole` is false when a faulty field has left some connection unknown. */
export function graphFindings(stages: DraftStage[], whole: boolean): Finding[] {
  const findings = stages.flatMap((stage, index) =>
    [
      ...nameFindings(stages, index),
      ...(stage.inputs ? namedInputs(stages, index) : defaultInput(stages, index)),
    ].map((finding) => ({ ...finding, path: [index, ...finding.path] })),
  );
  const known = stages.every((stage) => OPERATIONS.filter((operation) => stage[operation]).length === 1);
  return whole && known && findings.length === 0 ? [...deadEnds(stages), ...serveFindings(stages)] : findings;
}

/** The operation of a stage that gives no rows. */
function sinkKind({ write, serve }: DraftStage): string | undefined {
  return (write && "write") ?? (serve && "serve");
}

function nameFindings(stages: DraftStage[], index: number): Finding[] {
  const { name } = stages[index]!;
  const first = stages.findIndex((stage) => stage.name === name);
  if (name === undefined || first === index) return [];
  return [{ path: ["name"], message: `is also the name of stage ${first + 1}. Rename one of them.` }];
}

function defaultInput(stages: DraftStage[], index: number): Finding[] {
  const stage = stages[index]!;
  if (stage.read || !OPERATIONS.some((operation) => stage[operation])) return [];
  if (index === 0)
    return [{ path: [], message: "has nothing to take rows from. Put a read stage before it." }];
  const sink = sinkKind(stages[index - 1]!);
  if (!sink) return [];
  return [
    { path: [], message: `follows a ${sink}, which gives no rows. Name its input: "inputs: [stage]".` },
  ];
}

function namedInputs(stages: DraftStage[], index: number): Finding[] {
  const { inputs = [], read } = stages[index]!;
  if (read) return [{ path: ["inputs"], message: "is not for a read, which makes its own rows. Remove it." }];
  return inputs.flatMap((input, position) => {
    const twice = inputs.indexOf(input) < position;
    const problem = twice ? " a second time. Remove one." : inputProblem(stages, index, input);
    return problem ? [{ path: ["inputs", position], message: `names ${quote(input)}${problem}` }] : [];
  });
}

function inputProblem(stages: DraftStage[], index: number, input: string): string | undefined {
  const source = stages.findIndex((stage) => stage.name === input);
  if (source === index) return ", the stage itself. Name an earlier stage.";
  if (source > index) return ", which comes later. Move that stage above this one: a pipeline has no cycles.";
  if (source >= 0) {
    const sink = sinkKind(stages[source]!);
    return sink && `, a ${sink}, which gives no rows. Name that stage's input.`;
  }
  const earlier = stages.slice(0, index).filter((stage) => !sinkKind(stage));
  if (earlier.some((stage) => stage.name === undefined)) return undefined;
  const names = earlier.map((stage) => stage.name!);
  return `, which is not a stage. ${names.length ? suggestion(input, names) : "Put a read stage before this one."}`;
}

function deadEnds(stages: DraftStage[]): Finding[] {
  const used = new Set(
    stages.flatMap((stage, index) => (stage.read ? [] : (stage.inputs ?? [stages[index - 1]?.name]))),
  );
  const message =
    "gives rows that no stage takes. Add a write after it, or name it in a later stage's inputs.";
  return stages.flatMap((stage, index) =>
    sinkKind(stage) || stage.cache || used.has(stage.name) ? [] : [{ path: [index], message }],
  );
}
