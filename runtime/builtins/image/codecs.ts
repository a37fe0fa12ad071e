import { lazy } from "../../support/async.ts";

export type Turbo = typeof import("@julusian/jpeg-turbo");

/** sharp, set to the one core that a slot stands for. A job of plain JPEGs never loads it. */
export const loadSharp = lazy(async () => {
  const { default: sharp } = await import("sharp");
  sharp.cache(false);
  sharp.concurrency(1);
  return sharp;
});

export async function loadTurbo(): Promise<Turbo> {
  // On an older Node-API the binding does not throw: it crashes the process.
  if (Number(process.versions.napi) < 10) throw new Error("libjpeg-turbo needs Node 22.14 or later.");
  return (await import("@julusian/jpeg-turbo")).default;
}
