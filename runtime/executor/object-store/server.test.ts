import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { encodeRequest, partitionKey } from "../../protocol/object-store.ts";
import { MiB } from "../../support/units.ts";
import { ObjectStoreClient } from "../../worker/partitions/object-store-client.ts";
import { type Blocks, Memory } from "./memory.ts";
import { ObjectStoreServer } from "./server.ts";

const KEY = partitionKey("token");
const { signal } = new AbortController();

async function startServer(limit = 32 * MiB) {
  const memory = new Memory(limit);
  const kept = new Map<string, Blocks>();
  const keep = (name: string, blocks: Blocks) => kept.set(name, blocks).get(name)!.references++;
  const server = new ObjectStoreServer(
    { memory, find: (name) => kept.get(name), wants: () => true, keep },
    KEY,
  );
  onTestFinished(() => server.close());
  const address = await server.listen("127.0.0.1");
  const dial = () => connect(Number(address.split(":")[1]), "127.0.0.1");
  const drop = (name: string) => (memory.release(kept.get(name)!), kept.delete(name));
  return { server, address, kept, dial, drop, client: new ObjectStoreClient(KEY) };
}

test.each([1, 1000, MiB, MiB + 1, 9 * MiB - 7])("a partition of %i bytes comes back whole", async (size) => {
  const { address, client } = await startServer();
  const bytes = randomBytes(size);
  expect(await client.put(address, "a", [bytes.subarray(0, 1), bytes.subarray(1)], signal)).toBe(true);
  const copies = await Promise.all([1, 2, 3].map(() => client.get(address, "a", size, signal)));
  for (const copy of copies) expect([copy!.byteOffset, bytes.equals(copy!)]).toEqual([0, true]);
  expect(await client.get(address, "b", size, signal)).toBeUndefined();
});

test("a partition past the limit is refused, and freed blocks are used again", async () => {
  const { address, client, kept, drop } = await startServer(3 * MiB);
  const put = (name: string) => client.put(address, name, [Buffer.alloc(2 * MiB, name)], signal);
  expect([await put("a"), await put("b")]).toEqual([true, false]);
  const blocks = new Set(kept.get("a")!.pieces);
  drop("a");
  expect(await put("c")).toBe(true);
  expect(kept.get("c")!.pieces.every((piece) => blocks.has(piece))).toBe(true);
  expect(Buffer.alloc(2 * MiB, "c").equals((await client.get(address, "c", 2 * MiB, signal))!)).toBe(true);
});

test("a partition that is being sent keeps its memory until its reader has gone", async () => {
  const { address, client, dial, drop } = await startServer();
  const put = (name: string) => client.put(address, name, [Buffer.alloc(32 * MiB)], signal);
  await put("a");
  const reader = dial();
  reader.write(encodeRequest({ operation: "get", name: "a", size: 32 * MiB }, KEY));
  await once(reader, "readable");
  drop("a");
  expect(await put("b")).toBe(false);
  reader.destroy();
  await vi.waitUntil(() => put("b"), { timeout: 30_000 });
});

test("a writer that dies part-way gives its memory back", async () => {
  const { address, client, kept, dial } = await startServer(MiB);
  const writer = dial().resume();
  writer.end(Buffer.concat([encodeRequest({ operation: "put", name: "a", size: MiB }, KEY), randomBytes(9)]));
  await once(writer, "close");
  await vi.waitUntil(() => client.put(address, "b", [Buffer.alloc(MiB)], signal), { timeout: 30_000 });
  expect([...kept.keys()]).toEqual(["b"]);
});

test("another job's key can neither read nor write", async () => {
  const { address, client, kept } = await startServer();
  await client.put(address, "a", [randomBytes(8)], signal);
  const stranger = new ObjectStoreClient(partitionKey("another token"));
  await expect(stranger.get(address, "a", 8, signal)).rejects.toThrow(/ended|ECONNRESET/);
  await expect(stranger.put(address, "b", [randomBytes(8)], signal)).rejects.toThrow(
    /ended|ECONNRESET|EPIPE/,
  );
  expect([...kept.keys()]).toEqual(["a"]);
});

test("an object store that is gone, silent or wrong about a size is an error", async () => {
  const { address, client, server } = await startServer();
  await client.put(address, "a", [randomBytes(8)], signal);
  await expect(client.get(address, "a", 9, signal)).rejects.toThrow("made no sense");
  server.close();
  await expect(client.get(address, "a", 8, signal)).rejects.toThrow("ECONNREFUSED");

  const silent = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  onTestFinished(() => void silent.close());
  await once(silent, "listening");
  const silentAddress = `127.0.0.1:${(silent.address() as AddressInfo).port}`;
  await expect(new ObjectStoreClient(KEY, 0.05).get(silentAddress, "a", 8, signal)).rejects.toThrow(
    "no data",
  );
});
