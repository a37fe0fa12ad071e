import { randomUUID } from "node:crypto";
import { storageFor } from "../../../runtime/storage/registry.ts";

export const BUCKET = "s3://headrace-test";

/** A folder that no other test, and no earlier run, has used. */
export function freshFolder(name: string): string {
  return `${BUCKET}/data/${name}-${randomUUID().slice(0, 8)}`;
}

export async function put(url: string, body: string | Uint8Array): Promise<void> {
  await storageFor(url).write(url, typeof body === "string" ? Buffer.from(body) : body);
}

export async function get(url: string): Promise<Buffer> {
  return Buffer.from(await storageFor(url).read(url));
}

export async function list(folder: string): Promise<string[]> {
  const urls: string[] = [];
  for await (const page of storageFor(folder).list(folder)) urls.push(...page.map(({ url }) => url));
  return urls;
}

/** The rows that a plain listing shows. */
export async function readRows<Row = Record<string, unknown>>(folder: string): Promise<Row[]> {
  const files = await Promise.all((await list(folder)).filter((url) => url.endsWith(".jsonl")).map(get));
  return files.flatMap((file) =>
    file
      .toString()
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line) as Row),
  );
}
