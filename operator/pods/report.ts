import type { Outcome } from "../../runtime/driver/api.ts";
import { type Failure, toFailure } from "../../runtime/support/errors.ts";
import type { Report } from "../pod-contract.ts";

/** Faults that may have passed by the time of the next driver. `backoffLimit` bounds the tries. */
const PASSING = new Set(["StorageUnavailable", "StorageUnreachable", "InternalError"]);

function reportOfFailure(failure: Failure): Report {
  return { outcome: PASSING.has(failure.reason) ? "Crashed" : "Failed", ...failure };
}

export function reportOfError(error: unknown): Report {
  return reportOfFailure(toFailure(error));
}

export function reportOfOutcome(outcome: Outcome): Report {
  switch (outcome.kind) {
    case "succeeded":
      return { outcome: "Succeeded" };
    case "failed":
      return reportOfFailure(outcome.failure);
    case "interrupted":
      return { outcome: "Crashed", reason: "DriverStopped", message: "The driver was told to stop." };
    case "fenced":
      return { outcome: "Crashed", reason: "DriverFenced", message: "Another driver took the journal over." };
  }
}
