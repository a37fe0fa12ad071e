import { z } from "zod";

/** A row's place in a shuffle is sorted together with its key, and has 24 bits there. */
const MAX_SHUFFLE_ROWS = 10_000_000;

const shuffle = z.strictObject({
  bufferRows: z
    .int()
    .min(1)
    .max(MAX_SHUFFLE_ROWS)
    .default(10_000)
    .describe("The size of the shuffle buffer, in rows. Up to three times as many are held in memory."),
  seed: z.int().min(0).default(0).describe("Seeds the order of splits and rows, together with the epoch."),
});

export const serveSchema = z.strictObject({
  consumers: z
    .int()
    .min(1)
    .max(4096)
    .default(1)
    .describe("The number of consumers. Each has a rank, from 0."),
  equal: z
    .boolean()
    .default(false)
    .describe(
      "Gives every consumer the same number of rows and batches. Otherwise faster consumers get more.",
    ),
  batchSize: z
    .int()
    .min(1)
    .optional()
    .describe(
      "The number of rows in each batch, except an epoch's last. Defaults to 1024 with `equal`, and " +
        "otherwise to the rows that are ready, up to 1024.",
    ),
  epochs: z
    .int()
    .min(1)
    .default(1)
    .describe("How many times to run the upstream stages and serve every row."),
  shuffle: shuffle.optional().describe("Shuffles the rows, differently in each epoch."),
});

export type ServeSpec = z.output<typeof serveSchema>;
