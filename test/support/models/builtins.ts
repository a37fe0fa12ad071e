import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { loadBuiltin } from "../../../runtime/builtins/load.ts";
import { rowsToTable, tableToRows } from "../../../runtime/data/convert/rows.ts";
import type { Row } from "../../../runtime/data/types/model.ts";
import type { EngineContext } from "../../../runtime/protocol/stage-function.ts";
import { BUILTINS } from "../../../runtime/spec/builtins/catalog.ts";
import { describeWarning, takeWarnings } from "../../../runtime/support/warnings.ts";

/** A built-in after its `setup`, outside any worker. It is closed when the test ends. */
export async function openBuiltin(name: string, args: object = {}, context: Partial<EngineContext> = {}) {
  const said: string[] = [];
  takeWarnings();
  const say = (message: string) => void said.push(message);
  const ctx: EngineContext = {
    args: BUILTINS[name]!.args.parse(args) as Record<string, unknown>,
    stage: "subject",
    codeDir: process.cwd(),
    resources: { cpu: 1, gpu: 0, memory: 0, custom: {} },
    signal: new AbortController().signal,
    log: Object.assign((message: string) => say(message), { info: say, warn: say, error: say }),
    notice: say,
    random: () => 0,
    open(url) {
      throw new Error(`This test has no storage for ${url}.`);
    },
    ...context,
  };
  const fn = await loadBuiltin(name);
  onTestFinished(async () => {
    await fn.close?.();
  });
  await fn.setup?.(ctx);
  return {
    said,
    call: (input: unknown) => fn.call(input, ctx),
    map: async (row: Row) => (await fn.call(row, ctx)) as Row,
    flatMap: (row: Row): Promise<Row[]> => Array.fromAsync(fn.call(row, ctx) as AsyncIterable<Row>),
    async mapBatch(rows: Row[], declared?: Record<string, string>): Promise<Row[]> {
      return tableToRows((await fn.call(rowsToTable(rows, { stage: "input", declared }), ctx)) as never);
    },
  };
}

/** A folder that is removed when the test ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "headrace-builtins-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The origin of a server on loopback that lasts until the test ends. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** The warnings counted in this process since the last call, as the log shows them. */
export function countedWarnings(): string[] {
  return takeWarnings()
    .filter(({ count }) => count > 0)
    .map(describeWarning);
}
