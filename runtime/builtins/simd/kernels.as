// AssemblyScript. `make generate` compiles it into kernels.generated.ts.
// The caller lays out the memory, and leaves 64 spare bytes after each buffer for the wide loads and stores.

const WEIGHT_BITS = 14;

/** Resizes RGB pixels. `filter.ts` describes the two tables of taps. */
export function resize(
  source: usize, stride: usize, line: usize, lineBytes: usize,
  rowTable: usize, rowTaps: usize, columnTable: usize, columnTaps: usize,
  output: usize, width: usize, height: usize,
): void {
  // Rows first: that pass fills whole vectors, and leaves fewer lines for the slower pass across.
  for (let y: usize = 0; y < height; y++) {
    const entry = rowTable + y * (4 + 2 * rowTaps);
    blendRows(source + load<u32>(entry) * stride, stride, entry + 4, rowTaps, line, lineBytes);
    blendColumns(line, columnTable, columnTaps, output + y * width * 3, width);
  }
}

function blendRows(first: usize, stride: usize, weights: usize, taps: usize, line: usize, bytes: usize): void {
  const half = i32x4.splat(1 << (WEIGHT_BITS - 1));
  const end = weights + 2 * taps;
  for (let x: usize = 0; x < bytes; x += 16) {
    let a = half, b = half, c = half, d = half;
    let row = first + x;
    for (let weight = weights; weight < end; weight += 4) {
      const pair = v128.load32_splat(weight);
      const upper = v128.load(row);
      const lower = v128.load(row + stride);
      const low = i8x16.shuffle(upper, lower, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      const high = i8x16.shuffle(upper, lower, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
      a = i32x4.add(a, i32x4.dot_i16x8_s(i16x8.extend_low_i8x16_u(low), pair));
      b = i32x4.add(b, i32x4.dot_i16x8_s(i16x8.extend_high_i8x16_u(low), pair));
      c = i32x4.add(c, i32x4.dot_i16x8_s(i16x8.extend_low_i8x16_u(high), pair));
      d = i32x4.add(d, i32x4.dot_i16x8_s(i16x8.extend_high_i8x16_u(high), pair));
      row += 2 * stride;
    }
    v128.store(line + x, i8x16.narrow_i16x8_u(descale(a, b), descale(c, d)));
  }
}

function blendColumns(line: usize, table: usize, taps: usize, output: usize, width: usize): void {
  const half = i32x4.splat(1 << (WEIGHT_BITS - 1));
  // Each spreads two pixels into the 16-bit lanes r0 r1 g0 g1 b0 b1. An index of -1 gives zero.
  const firstTwo = i8x16(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1);
  const nextTwo = i8x16(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1);
  for (const last = output + width * 3; output < last; output += 3) {
    let pixel = line + load<u32>(table) * 3;
    let sum = half;
    table += 4;
    const end = table + 2 * taps;
    do {
      const four = v128.load(pixel);
      sum = i32x4.add(sum, i32x4.dot_i16x8_s(i8x16.swizzle(four, firstTwo), v128.load32_splat(table)));
      sum = i32x4.add(sum, i32x4.dot_i16x8_s(i8x16.swizzle(four, nextTwo), v128.load32_splat(table, 4)));
      pixel += 12;
      table += 8;
    } while (table < end);
    const words = descale(sum, sum);
    // The fourth byte is overwritten by the next pixel.
    v128.store32_lane(output, i8x16.narrow_i16x8_u(words, words), 0);
  }
}

@inline
function descale(a: v128, b: v128): v128 {
  return i16x8.narrow_i32x4_s(i32x4.shr_s(a, WEIGHT_BITS), i32x4.shr_s(b, WEIGHT_BITS));
}

/** Turns interleaved RGB bytes into three planes of `byte * scale + bias`. */
export function toPlanes(
  source: usize, pixels: usize, output: usize,
  redScale: f32, greenScale: f32, blueScale: f32, redBias: f32, greenBias: f32, blueBias: f32,
): void {
  const red = i8x16(0, -1, -1, -1, 3, -1, -1, -1, 6, -1, -1, -1, 9, -1, -1, -1);
  const green = i8x16(1, -1, -1, -1, 4, -1, -1, -1, 7, -1, -1, -1, 10, -1, -1, -1);
  const blue = i8x16(2, -1, -1, -1, 5, -1, -1, -1, 8, -1, -1, -1, 11, -1, -1, -1);
  const plane = pixels * 4;
  let done: usize = 0;
  for (; done + 4 <= pixels; done += 4, source += 12, output += 16) {
    const four = v128.load(source);
    v128.store(output, scaled(i8x16.swizzle(four, red), redScale, redBias));
    v128.store(output + plane, scaled(i8x16.swizzle(four, green), greenScale, greenBias));
    v128.store(output + 2 * plane, scaled(i8x16.swizzle(four, blue), blueScale, blueBias));
  }
  for (; done < pixels; done++, source += 3, output += 4) {
    store<f32>(output, <f32>load<u8>(source) * redScale + redBias);
    store<f32>(output + plane, <f32>load<u8>(source, 1) * greenScale + greenBias);
    store<f32>(output + 2 * plane, <f32>load<u8>(source, 2) * blueScale + blueBias);
  }
}

@inline
function scaled(values: v128, scale: f32, bias: f32): v128 {
  return f32x4.add(f32x4.mul(f32x4.convert_i32x4_s(values), f32x4.splat(scale)), f32x4.splat(bias));
}
