import type sharpLibrary from "sharp";

type Sharp = typeof sharpLibrary;
export type Turbo = typeof import("@julusian/jpeg-turbo");

let loading: Promise<Sharp> | undefined;

/** sharp, set to the one core that a slot stands for. A job of plain JPEGs never loads it. */
export function loadSharp(): Promise<Sharp> {
  loading ??= import("sharp").then(({ default: sharp }) => {
    sharp.cache(false);
    sharp.concurrency(1);
    return sharp;
  });
  return loading;
}

export async function loadTurbo(): Promise<Turbo> {
  // On an older Node-API the binding does not throw: it crashes the process.
  if (Number(process.versions.napi) < 10) throw new Error("libjpeg-turbo needs Node 22.14 or later.");
  return (await import("@julusian/jpeg-turbo")).default;
}
