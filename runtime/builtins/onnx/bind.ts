import type { Columns } from "../../data/types/model.ts";
import type { OnnxArgs } from "../../spec/builtins/onnx.ts";
import { JobError } from "../../support/errors.ts";
import { listNames, missingColumn } from "../row.ts";
import { describePort, type Model, NOT_A_TENSOR, type Port } from "./session.ts";

export const MASK = "attention_mask";

/** Inputs that follow from the token ids: the value of each at a position that holds a token. */
export const DERIVED = new Map<string, (position: number) => number>([
  [MASK, () => 1],
  ["token_type_ids", () => 0],
  ["position_ids", (position) => position],
]);

/** The column that feeds each input, or undefined for one that is derived. */
export function bindInputs(
  ports: Port[],
  named: OnnxArgs["inputs"],
  columns: Columns,
): (string | undefined)[] {
  const names = columns.map((column) => column.name);
  const tensors = columns.filter((column) => column.type.startsWith("tensor<"));
  const hasOneInput = ports.filter((port) => !DERIVED.has(port.name)).length === 1;
  return ports.map((port) => {
    if (Object.hasOwn(named, port.name)) {
      if (!names.includes(named[port.name]!)) throw missingColumn(named[port.name]!, names, "inputs");
      return named[port.name];
    }
    if (names.includes(port.name)) return port.name;
    if (DERIVED.has(port.name) && ports.some((other) => !DERIVED.has(other.name))) return undefined;
    if (hasOneInput && tensors.length === 1) return tensors[0]!.name;
    throw new Error(
      `No column feeds the model's input ${describePort(port)}. The columns are ${listNames(names)}. ` +
        `Name one in with.inputs, as {${port.name}: COLUMN}.`,
    );
  });
}

export interface Output {
  port: Port;
  column: string;
}

/** The outputs to keep. It also refuses the arguments that cannot suit this model, before any row is read. */
export function bindOutputs(model: Pick<Model, "inputs" | "outputs">, args: OnnxArgs): Output[] {
  checkNames("inputs", args.inputs, model.inputs);
  checkNames("outputs", args.outputs, model.outputs);
  const named = Object.entries(args.outputs).map(([name, column]) => ({
    port: model.outputs.find((port) => port.name === name)!,
    column,
  }));
  const outputs = named.length > 0 ? named : model.outputs.map((port) => ({ port, column: port.name }));

  const odd = outputs.find(({ port }) => port.type === NOT_A_TENSOR);
  if (odd)
    throw unusable(`The model's output "${odd.port.name}" is not a tensor. Leave it out with with.outputs.`);
  // A shape without dimensions is one that the model does not declare.
  if (args.pooling && !outputs.some(({ port }) => port.shape.length === 3 || port.shape.length === 0)) {
    const described = outputs.map(({ port }) => describePort(port)).join(", ");
    throw unusable(`with.pooling needs an output of [batch, tokens, width], and there is only ${described}.`);
  }
  return outputs;
}

function checkNames(side: "inputs" | "outputs", named: Record<string, string>, ports: Port[]): void {
  const unknown = Object.keys(named).find((name) => !ports.some((port) => port.name === name));
  if (unknown === undefined) return;
  throw unusable(
    `with.${side} names "${unknown}", but the model's ${side} are ${ports.map(describePort).join(", ")}.`,
  );
}

function unusable(message: string): JobError {
  return new JobError("ModelUnusable", message);
}
