import { InvalidJobError } from "../../../support/errors.ts";
import type { Claim } from "./claim.ts";
import { type ClaimFile, describeWriter, listClaims, watchClaim } from "./writers.ts";

/**
 * Refuses a new run while another job writes to its sink, unless both append. `replaced` is the run that it has
 * fenced. It gives the other runs that were found there, each with whether it is known to have no driver.
 */
export async function admit(own: Claim, replaced?: string): Promise<{ claim: ClaimFile; isOver: boolean }[]> {
  // Each writes its claim before it looks, so of two that start together at least one sees the other.
  const others = (await listClaims(own.write)).filter(
    ({ run }) => run !== own.writer.run && run !== replaced,
  );
  const found = await Promise.all(
    others.map(async (claim) => ({ claim, isOver: await awaitEnd(own, claim) })),
  );
  own.markRunning();
  return found;
}

async function awaitEnd({ write, writer }: Claim, other: ClaimFile): Promise<boolean> {
  const canShare = write.mode === "append" && other.mode === "append";
  if (canShare && other.owner !== writer.owner) return false;
  let isFirstLook = true;
  for await (const { claim, isAlive } of watchClaim(write, other.run)) {
    if (isAlive && canShare) return false;
    if (isAlive && (claim.state === "running" || claim.run < writer.run)) {
      throw new InvalidJobError(
        "SinkInUse",
        `${write.path} is being written by ${describeWriter(claim)} with mode: ${claim.mode}. ` +
          "Wait for that job or stop it, or choose another path. Jobs can share a folder only if all of them append.",
      );
    }
    if (isFirstLook)
      writer.log?.info(
        `Waiting up to ${claim.leaseSeconds} s to see whether ${describeWriter(claim)} still writes to ${write.path}.`,
      );
    isFirstLook = false;
  }
  return true;
}
