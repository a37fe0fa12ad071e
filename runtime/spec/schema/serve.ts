import { z } from "zod";

/** A row's place in a shuffle is sorted together with its key, and has 24 bits there. */
const MAX_SHUFFLE_ROWS = 10_000_000;

const shuffle = z.strictObject({
  bufferRows: z
    .int()
    .min(1)
    .max(MAX_SHUFFLE_ROWS)
    .default(10_000)
    .describe("Rows that are mixed with each other. Up to three times as many are held in memory."),
  seed: z.int().min(0).default(0).describe("With the epoch, it decides the order of splits and of rows."),
});

export const serveSchema = z.strictObject({
  consumers: z.int().min(1).max(4096).default(1).describe("How many there are. Each has a rank, from 0."),
  equal: z
    .boolean()
    .default(false)
    .describe("Gives all the same number of rows and batches. Otherwise faster consumers get more."),
  batchSize: z
    .int()
    .min(1)
    .optional()
    .describe(
      "Rows in every batch but an epoch's last. Defaults to 1024 with `equal`, and otherwise to the rows " +
        "at hand, up to 1024.",
    ),
  epochs: z.int().min(1).default(1).describe("Times that the stages above it run, and every row is served."),
  shuffle: shuffle.optional().describe("Mixes the rows, differently in each epoch."),
});

export type ServeSpec = z.output<typeof serveSchema>;
