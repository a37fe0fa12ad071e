import { expect, test } from "vitest";
import { digestOf } from "./digest.ts";

// Journals hold these, so they may never change.
test.each([
  { length: 1000, digest: "721746a6" },
  { length: 300_000, digest: "cb6df543d4bd28171b4d575b080f2b58" },
])(
  "the digest of $length bytes is fixed, however they are cut, and notices one bit",
  ({ length, digest }) => {
    const bytes = Uint8Array.from({ length }, (_, at) => at % 251);
    expect(digestOf([bytes])).toBe(digest);
    expect(digestOf([bytes.subarray(0, 7), bytes.subarray(7, 7), bytes.subarray(7)])).toBe(digest);
    bytes[500] ^= 1;
    expect(digestOf([bytes])).not.toBe(digest);
  },
);
