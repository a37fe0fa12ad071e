import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import picomatch from "picomatch";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import YAML from "yaml";
import { tempDir } from "../../../test/support/jobs.ts";
import { tensor } from "../../data/types/tensor.ts";
import { inlineModule } from "./module.ts";

const write = (code: object) => inlineModule(code, "label");

async function copy<Code extends object>(code: Code): Promise<Code> {
  const file = join(tempDir({ "copy.mjs": write(code) }), "copy.mjs");
  return (await import(pathToFileURL(file).href)).default;
}

describe("a copy of a function", () => {
  test("that captures nothing is its source", () => {
    expect(write((row: { id: number }) => Math.abs(row.id))).toMatch(
      /^const \$1 = \(row\) => Math\.abs\(row\.id\);/,
    );
  });

  test("has the data that it captured", async () => {
    const data = {
      scalars: [-0, NaN, 2n ** 70n, 'a"\n$&\ud800', null, undefined, true, Symbol.for("s")],
      map: new Map([[1, new Set(["a"])]]),
      kinds: [new Date(5), /a\/b/giu, new URL("s3://a/b"), Buffer.from("xyz").subarray(1)],
      image: tensor(Float32Array.of(9, 1, 2, 3, 4).subarray(1), [2, 2]),
      ...JSON.parse('{"__proto__": 1, "a b": 2}'),
    };
    expect((await copy(() => data))()).toEqual(data);
  });

  test("prefers a variable to the global of its name", async () => {
    const [performance, zero] = [0.5, -0];
    expect((await copy(() => [performance, zero]))()).toEqual([0.5, -0]);
  });

  test("has its helpers, also those that call each other", async () => {
    const scale = (factor: number) => (value: number) => value * factor;
    const [double, triple] = [scale(2), scale(3)];
    const isEven = (n: number): boolean => n === 0 || isOdd(n - 1);
    const isOdd = (n: number): boolean => n !== 0 && isEven(n - 1);
    const fn = await copy((n: number) => (isEven(n) ? double(n) : triple(n)));
    expect([4, 5].map(fn)).toEqual([8, 15]);
  });

  test("may be a method, a generator or a subclass", async () => {
    const offset = 10;
    const methods = {
      *both(n: number) {
        yield* [n, n + offset];
      },
    };
    class Base {
      static step = offset;
      #seen = 0;
      next() {
        return (this.#seen += Base.step);
      }
    }
    class Counter extends Base {
      call() {
        return [this.next(), this instanceof Base];
      }
    }
    expect([...(await copy(Reflect.get(methods, "both")))(1)]).toEqual([1, 11]);
    expect(new (await copy(Counter))().call()).toEqual([10, true]);
  });

  test("imports what it took from Node, a package or the globals", async () => {
    const { max } = Math;
    const fn = await copy(() => [createHash("md5").update("").digest("hex"), fs.existsSync("/"), max(1, 2)]);
    expect(fn()).toEqual(["d41d8cd98f00b204e9800998ecf8427e", true, 2]);
    expect(write(() => tensor(new Int8Array(1), [1]))).toContain('from "headrace"');
    const imports = write(() => [sharp("a"), YAML.stringify(1), picomatch("a")]).match(
      /(?<=^import .*")[^"]+(?=";)/gm,
    );
    expect(imports).toEqual(["sharp", "yaml", "picomatch"]);
  });

  test("has only the members that it reads", async () => {
    const config = { threshold: 3, password: "hunter2", socket: new Socket() };
    const fn = (n: number) => n > config.threshold;
    expect(write(fn)).not.toContain("hunter2");
    expect((await copy(fn))(4)).toBe(true);
  });
});

describe("a function is refused", () => {
  const socket = new Socket();
  const clients = { pool: [socket] };
  const send = () => clients.pool;
  const seen: number[] = [];
  const totals = { rows: 0 };
  let calls = 0;
  const loop: Record<string, unknown> = {};
  loop.self = loop;
  const large = new Uint8Array(13 * 2 ** 20);
  const bound = send.bind(null);
  const isImage = picomatch("*.jpg");
  const pending = Promise.resolve(1);
  class Job {
    size = 1;
    fn = () => this.size;
  }

  test.each([
    { fn: () => socket.write(""), says: '"socket", which is an instance of Socket. Create it inside' },
    { fn: () => send(), says: '"send", which uses "clients.pool[0]", which is an instance of Socket' },
    { fn: () => pending, says: '"pending", which is an instance of Promise' },
    {
      fn: () => calls++,
      says: '"calls", which is changed by the function. Each worker would change its own copy',
    },
    { fn: () => seen.push(1), says: '"seen", which is changed' },
    { fn: () => (totals.rows += 1), says: '"totals", which is changed' },
    { fn: () => loop, says: '"loop.self", which contains itself' },
    { fn: () => large, says: '"large", which brings its copies to over 16 MiB' },
    { fn: () => bound(), says: '"bound", which is bound, native' },
    {
      fn: () => isImage("a"),
      says: 'which was made by the package "picomatch". Import the package inside',
    },
    { fn: new Job().fn, says: "it uses the `this` around it" },
  ])("if $says", ({ fn, says }) => {
    expect(() => write(fn)).toThrow('Stage "label": its function cannot be sent to a worker');
    expect(() => write(fn)).toThrow(says);
  });
});
