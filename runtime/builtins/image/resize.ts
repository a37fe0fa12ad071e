import type { Tensor } from "../../data/types/model.ts";
import { tensor } from "../../data/types/tensor.ts";
import { Workspace } from "../simd/workspace.ts";
import { type FilterName, tapTable } from "./filter.ts";
import { type Orientation, planResize, type Size, type Target, upright } from "./geometry.ts";

/** An image whose RGB pixels have yet to be written, so that a decoder can put them where the resize reads. */
export interface PixelSource extends Size {
  orientation: Orientation;
  fill(pixels: Buffer): void;
}

export class Resizer {
  readonly #workspace = new Workspace();
  readonly #target: Target | undefined;
  readonly #filter: FilterName;

  /** Without a target, images keep their size. */
  constructor(target: Target | undefined, filter: FilterName) {
    this.#target = target;
    this.#filter = filter;
  }

  /** The upright, resized image, in memory of its own. */
  run(source: PixelSource): Tensor<Uint8Array> {
    const stored = this.#target ? this.#resize(source, this.#target) : this.#load(source);
    const { pixels, width, height } = upright(stored.pixels, stored, source.orientation);
    return tensor(pixels, [height, width, 3]);
  }

  #load(source: PixelSource): Size & { pixels: Buffer } {
    const [pixels] = this.#workspace.allocate(source.width * source.height * 3);
    source.fill(pixels);
    return { width: source.width, height: source.height, pixels };
  }

  #resize(source: PixelSource, target: Target): Size & { pixels: Buffer } {
    const { x, y } = planResize(source, source.orientation, target);
    const rows = tapTable(y, this.#filter, 2);
    const columns = tapTable(x, this.#filter, 4);
    const stride = source.width * 3;
    const lineBytes = (columns.end - columns.first) * 3;
    // The kernel also loads the taps that weigh nothing, which may lie past the last row or column.
    const [input, line, rowTable, columnTable, pixels] = this.#workspace.allocate(
      stride * (source.height + rows.taps),
      lineBytes + columns.taps * 3,
      rows.bytes.length,
      columns.bytes.length,
      x.length * y.length * 3,
    );
    source.fill(input);
    rowTable.set(rows.bytes);
    columnTable.set(columns.bytes);
    this.#workspace.kernels.resize(
      input.byteOffset + rows.first * stride + columns.first * 3,
      stride,
      line.byteOffset,
      lineBytes,
      rowTable.byteOffset,
      rows.taps,
      columnTable.byteOffset,
      columns.taps,
      pixels.byteOffset,
      x.length,
      y.length,
    );
    return { width: x.length, height: y.length, pixels };
  }
}
