import type { OnnxArgs } from "../../spec/builtins/onnx.ts";
import { Workspace } from "../simd/workspace.ts";
import { type Cell, sizeOf } from "./cells.ts";
import type { Block, Port } from "./session.ts";

type Normalization = Pick<OnnxArgs, "mean" | "std">;

/** Whether a cell is a picture, of height, width and channels, that the input cannot take as it is. */
export function needsConverting({ values, shape }: Cell, port: Port): boolean {
  if (!(values instanceof Uint8Array) || shape.length !== 3 || shape[2]! > 4) return false;
  return (
    port.type.startsWith("float") ||
    (port.type === "uint8" && port.shape[1] === shape[2] && wantsPlanes(port, shape[2]!))
  );
}

/** Channels come first, as in PyTorch, unless the model says that they come last. */
function wantsPlanes(port: Port, channels: number): boolean {
  return port.shape[3] !== channels;
}

/** Normalises pictures and lays them out for one input. The result lasts until the next call. */
export function pixelConverter(port: Port, args: Normalization): (images: Cell[]) => Block<Float32Array> {
  const workspace = new Workspace();
  return (images) => {
    const [height = 0, width = 0, channels = 0] = images[0]!.shape;
    const planar = wantsPlanes(port, channels);
    const shape = planar ? [channels, height, width] : [height, width, channels];
    const size = sizeOf(shape);
    const { scale, bias } = factorsOf(port, args, channels);
    const [source, output] = workspace.allocate(size, 4 * size * images.length);
    const values = new Float32Array(output.buffer, output.byteOffset, size * images.length);

    images.forEach((image, row) => {
      source.set(image.values as Uint8Array);
      if (planar && channels === 3) {
        const target = output.byteOffset + 4 * size * row;
        return workspace.kernels.toPlanes(source.byteOffset, height * width, target, ...scale, ...bias);
      }
      for (let channel = 0; channel < channels; channel++) {
        let to = row * size + (planar ? channel * height * width : channel);
        for (let from = channel; from < size; from += channels, to += planar ? 1 : channels) {
          values[to] = source[from]! * scale[channel]! + bias[channel]!;
        }
      }
    });
    return { values, shape: [images.length, ...shape] };
  };
}

function factorsOf(port: Port, args: Normalization, channels: number): { scale: number[]; bias: number[] } {
  if (port.type === "uint8") return { scale: Array(channels).fill(1), bias: Array(channels).fill(0) };
  const [mean, std] = (["mean", "std"] as const).map((name) => {
    const given = args[name];
    if (given.length === channels) return given;
    if (given.length === 1) return Array<number>(channels).fill(given[0]!);
    throw new Error(`with.${name} has ${given.length} values, but the images' channels number ${channels}.`);
  }) as [number[], number[]];
  return {
    scale: std.map((each) => 1 / (255 * each)),
    bias: mean.map((each, index) => -each / std[index]!),
  };
}
