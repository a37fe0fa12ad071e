import { discardRun } from "../../runtime/driver/commit/discard.ts";
import { storageFor } from "../../runtime/storage/registry.ts";
import { toFailure } from "../../runtime/support/errors.ts";
import { type CleanupPodSettings, POD_SETTINGS_ENV } from "../pod-contract.ts";
import { exitWith, settingsFrom } from "./container.ts";

/** The pod that removes a deleted job's journal, partitions and staged files. The output of a job that succeeded stays. */
export async function main(): Promise<number> {
  const { stateUrl, bundleUrl } = settingsFrom<CleanupPodSettings>(POD_SETTINGS_ENV);
  try {
    await discardRun(stateUrl);
    if (bundleUrl) await storageFor(bundleUrl).remove([bundleUrl]);
  } catch (error) {
    return exitWith({ outcome: "Failed", ...toFailure(error) });
  }
  return exitWith({ outcome: "Succeeded" });
}
