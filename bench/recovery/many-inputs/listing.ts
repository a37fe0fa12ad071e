import { hash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import type { ObjectInfo } from "../../../runtime/storage/storage.ts";

export const FOLDER = "s3://acme-training-data/images/";
const PAGE_OBJECTS = 1000;

/** A URL of 81 characters with a random UUID in it, and a random ETag, so that neither compresses better than life. */
export function objectAt(index: number, meanBytes: number): ObjectInfo {
  const hex = hash("sha256", String(index));
  const uuid = `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20, 32)}`;
  const shard = String(Math.floor(index / PAGE_OBJECTS)).padStart(4, "0");
  const size = Math.round(meanBytes * (0.5 + Number.parseInt(hex.slice(30, 34), 16) / 2 ** 16));
  return { url: `${FOLDER}2026/${shard}/${uuid}.jpg`, size, version: hex.slice(32) };
}

/** Pages as S3 gives them, without the wait. */
export async function* fakeListing(objects: number, meanBytes: number): AsyncGenerator<ObjectInfo[]> {
  for (let start = 0; start < objects; start += PAGE_OBJECTS) {
    await setImmediate();
    const length = Math.min(PAGE_OBJECTS, objects - start);
    yield Array.from({ length }, (_, at) => objectAt(start + at, meanBytes));
  }
}
