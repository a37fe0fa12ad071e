import type { FileFormat } from "../../files/format.ts";

export const text = {
  read: { reader: async () => (await import("./read.ts")).readText, isSplittable: true },
} satisfies FileFormat;
