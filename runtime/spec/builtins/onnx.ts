import { z } from "zod";
import { type Builtin, columnName, keepInput, modelFile } from "./builtin.ts";

const onnxArgs = z
  .strictObject({
    model: modelFile.describe("The model: a path, `s3://bucket/key` or `hf://owner/repo[@revision]/file`."),
    externalData: z
      .array(z.string().regex(/^[\w-][\w.-]*$/, "must be the name of a file beside the model"))
      .default([])
      .describe("The names of separate weight files to download with the model."),
    inputs: z
      .record(z.string(), columnName)
      .default({})
      .describe(
        "Maps the model's inputs to columns. By default an input reads the column of its own name, and a " +
          "model's only input reads the only tensor column. `attention_mask`, `token_type_ids` and " +
          "`position_ids` are generated if there is no such column.",
      ),
    outputs: z
      .record(z.string(), columnName)
      .default({})
      .describe(
        "Maps the model's outputs to columns, and drops the others. By default all are kept under their " +
          "own names.",
      ),
    mean: z
      .array(z.number())
      .min(1)
      .default([0.485, 0.456, 0.406])
      .describe(
        "A uint8 image for a float input becomes `(pixel / 255 - mean) / std`, in the layout that the " +
          "model declares. One value, or one for each channel. The defaults are ImageNet's.",
      ),
    std: z.array(z.number().positive()).min(1).default([0.229, 0.224, 0.225]).describe("See `mean`."),
    padId: z.int().default(0).describe("The value that pads lists of different lengths, such as token ids."),
    pooling: z
      .enum(["mean", "first", "last"])
      .optional()
      .describe("Reduce an output with a vector for each token to one vector a row. Padding does not count."),
    l2Normalize: z.boolean().default(false).describe("Scale each output vector to a length of 1."),
    softmax: z.boolean().default(false).describe("Turn each output vector into probabilities."),
    topK: z
      .int()
      .min(1)
      .optional()
      .describe(
        "Replace each output `NAME` with `NAME_indices` and `NAME_scores`: its largest values, best first.",
      ),
    device: z
      .enum(["auto", "cpu", "cuda"])
      .default("auto")
      .describe("`auto` is CUDA when the stage asks for a GPU and one is visible, and else the CPU."),
    threads: z
      .int()
      .min(1)
      .max(1024)
      .optional()
      .describe("CPU threads for each instance. By default they match the stage's `resources`."),
    keepInput,
  })
  .refine((args) => !(args.softmax && args.l2Normalize), {
    message: "may have softmax or l2Normalize, not both",
  })
  .refine((args) => new Set(Object.values(args.outputs)).size === Object.keys(args.outputs).length, {
    path: ["outputs"],
    message: "gives two outputs the same column",
  });

export type OnnxArgs = z.output<typeof onnxArgs>;

export const ONNX_BUILTINS = {
  onnx: {
    kind: "mapBatches",
    description:
      "Runs an ONNX model with ONNX Runtime, one session for each instance. Lists of different lengths are " +
      "padded per batch.",
    args: onnxArgs,
    stateful: true,
    batchSize: 32,
  },
} satisfies Record<string, Builtin>;
