import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";
import type { Row } from "../../data/types/model.ts";
import type { EngineContext } from "../../protocol/stage-function.ts";
import type { OpenedObject } from "../../storage/opened-object.ts";
import { isRemote, storageFor } from "../../storage/registry.ts";
import { hasScheme, resolveUrl } from "../../storage/url.ts";
import { KiB, MiB } from "../../support/units.ts";
import { fileIn, wrongValue } from "../row.ts";

const FIRST_READ_BYTES = 256 * KiB;
const MAX_READ_BYTES = 8 * MiB;

export type Seekable = Pick<OpenedObject, "size" | "read">;

/** A row's video or recording, in a form that ffmpeg can seek in. */
export interface MediaSource {
  /** ffmpeg's input, and the only protocols that it may use. */
  url: string;
  protocols: string;
  /** For messages. */
  label: string;
  file: Seekable;
  /** Why storage failed. ffmpeg itself would see only a short file. */
  failure?: unknown;
  close(): void;
}

export async function openSource(
  row: Row,
  column: string,
  ctx: Pick<EngineContext, "open" | "codeDir">,
): Promise<MediaSource> {
  const value = fileIn(row, column);
  if (value instanceof Uint8Array) {
    const bytes: Seekable = {
      size: async () => value.length,
      read: async (start, end) => value.subarray(start, end),
    };
    return serve(bytes, `the bytes in "${column}"`);
  }
  if (typeof value !== "string") throw wrongValue(column, value, "a path, an s3:// URL or bytes");
  if (isRemote(value)) return serve(ctx.open(value), value);
  const path = resolveUrl(ctx.codeDir, value);
  if (hasScheme(path))
    throw new Error(`Column "${column}" holds a URL that is not s3://. Fetch it with download first.`);
  return { url: `file:${path}`, protocols: "file", label: path, file: localFile(path), close() {} };
}

function localFile(path: string): Seekable {
  return {
    size: async () => (await stat(path)).size,
    read: (start, end) => storageFor(path).read(path, { start, end }),
  };
}

/** A pipe will not do, since most MP4 files keep their index at the end. Ranges over loopback need no disk. */
async function serve(object: Seekable, label: string): Promise<MediaSource> {
  const size = await object.size();
  if (size === 0) throw new Error(`Cannot decode ${label}: it is empty.`);
  const path = `/${randomUUID()}`;

  // Separate reads, so that no connection to storage is left waiting while the stage is paused.
  async function* bytesFrom(start: number): AsyncGenerator<Uint8Array> {
    for (
      let length = FIRST_READ_BYTES;
      start < size;
      start += length, length = Math.min(2 * length, MAX_READ_BYTES)
    ) {
      yield await object.read(start, Math.min(size, start + length)).catch((error: unknown) => {
        source.failure ??= error;
        throw error;
      });
    }
  }

  function sendFrom(start: number, response: ServerResponse): void {
    if (start >= size) return void response.writeHead(416, { "content-range": `bytes */${size}` }).end();
    response.writeHead(206, {
      "content-range": `bytes ${start}-${size - 1}/${size}`,
      "content-length": size - start,
    });
    // ffmpeg hangs up whenever it seeks.
    pipeline(bytesFrom(start), response).catch(() => {});
  }

  const server = createServer(({ url, headers }, response) => {
    if (url === path) sendFrom(Number(/^bytes=(\d+)-/.exec(headers.range ?? "")?.[1] ?? 0), response);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const source: MediaSource = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`,
    protocols: "http,tcp",
    label,
    file: object,
    close: () => server.close().closeAllConnections(),
  };
  return source;
}

/** A path is kept, to say where the output came from. Bytes would be repeated in every row. */
export function withoutMedia(row: Row, column: string): Row {
  const { [column]: media, ...rest } = row;
  return typeof media === "string" ? row : rest;
}
