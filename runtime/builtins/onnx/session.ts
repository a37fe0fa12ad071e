import type { InferenceSession } from "onnxruntime-node";
import type { NumericArray } from "../../data/types/model.ts";
import { JobError, messageOf } from "../../support/errors.ts";
import type { Placement } from "./device.ts";
import { fromHalves, toHalves } from "./half.ts";

/** An input or output as the model declares it. A dimension that varies is a name, which may be empty. */
export interface Port {
  name: string;
  type: string;
  shape: readonly (number | string)[];
}

export const NOT_A_TENSOR = "sequence or map";

export interface Block<Values = NumericArray | string[]> {
  values: Values;
  shape: number[];
}

export interface Model {
  inputs: Port[];
  outputs: Port[];
  /** `blocks` are in the order of `inputs`, and the results in that of `outputs`. Inputs are not copied. */
  run(blocks: Block[], outputs: string[]): Promise<Block[]>;
  release(): Promise<void>;
}

type Runtime = typeof import("onnxruntime-node");

export async function loadRuntime(): Promise<Runtime> {
  process.env.ORT_DISABLE_TELEMETRY = "1";
  try {
    return await import("onnxruntime-node");
  } catch (error) {
    throw new JobError(
      "DependencyMissing",
      "The onnx stage needs the optional package onnxruntime-node, which did not load: " +
        `${messageOf(error).split("\n")[0]}. Run \`npm install onnxruntime-node\`, with ` +
        "ONNXRUNTIME_NODE_INSTALL=skip if you need no CUDA.",
    );
  }
}

export async function openModel(
  ort: Runtime,
  path: string,
  label: string,
  placement: Placement,
): Promise<Model> {
  const session = await ort.InferenceSession.create(path, sessionOptions(placement)).catch(
    (error: unknown) => {
      throw loadFailure(label, placement, messageOf(error));
    },
  );
  const inputs = session.inputMetadata.map(portOf);
  return {
    inputs,
    outputs: session.outputMetadata.map(portOf),
    async run(blocks, outputs) {
      const feeds = inputs.map(({ name, type }, index) => {
        const { values, shape } = blocks[index]!;
        const data = type === "float16" ? toHalves(values as Float32Array) : values;
        const input = new ort.Tensor(type as "float32", data as Float32Array, shape);
        // The constructor turns float16's bits into a Float16Array, which the native side cannot read.
        return [name, Object.defineProperty(input, "data", { value: data })] as const;
      });
      const results = await session.run(Object.fromEntries(feeds), outputs);
      return outputs.map((name) => {
        const { type, data, dims } = results[name]!;
        return { values: type === "float16" ? fromHalves(data as Uint16Array) : data, shape: [...dims] };
      });
    },
    release: () => session.release(),
  };
}

function sessionOptions({ device, threads }: Placement): InferenceSession.SessionOptions {
  return {
    executionProviders: [device],
    intraOpNumThreads: threads,
    interOpNumThreads: 1,
    // Errors are thrown as well as logged, and the log would tear through the live progress.
    logSeverityLevel: 4,
    // Between batches, spinning threads would burn the cores that the stages upstream need.
    extra: { session: { intra_op: { allow_spinning: "0" } } },
  };
}

function loadFailure(label: string, { device }: Placement, detail: string): JobError {
  if (device === "cuda" && /cuda|cudnn|provider|backend/i.test(detail)) {
    return new JobError(
      "CudaUnavailable",
      `ONNX Runtime's CUDA provider did not load: ${detail.trim()} Use the CUDA image, or install ` +
        "onnxruntime-node with its CUDA download, CUDA and cuDNN. To run on the CPU, set with.device to cpu.",
    );
  }
  const hint = /external/i.test(detail) ? " Name the weight files beside it in with.externalData." : "";
  return new JobError("ModelUnusable", `Cannot load ${label} as an ONNX model: ${detail.trim()}${hint}`);
}

function portOf(value: InferenceSession.ValueMetadata): Port {
  if (!value.isTensor) return { name: value.name, type: NOT_A_TENSOR, shape: [] };
  return { name: value.name, type: value.type, shape: value.shape };
}

export function describePort({ name, type, shape }: Port): string {
  return `"${name}" (${type}[${shape.map((size) => (size === "" ? "?" : size)).join(", ")}])`;
}
