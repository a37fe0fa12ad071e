import type { StageSnapshot, WaitReason } from "./snapshot.ts";

export function sumOf<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}

/** Wall-clock seconds that the stage started no task for one of these reasons. */
export function waitedSeconds(stage: StageSnapshot, ...reasons: WaitReason[]): number {
  return sumOf(reasons, (reason) => stage.waitSeconds[reason] ?? 0);
}

/** Wall-clock seconds that it had a free slot and too little input. */
export function starvedSeconds(stage: StageSnapshot): number {
  return waitedSeconds(stage, "NoInput", "FillingBatch");
}

/** Wall-clock seconds that the buffer kept it from starting a task or publishing. */
export function backpressuredSeconds(stage: StageSnapshot): number {
  return waitedSeconds(stage, "BufferFull", "AdmissionBudget");
}

/** Task-seconds spent waiting for reads and writes. */
export function storageSeconds(stage: StageSnapshot): number {
  return stage.fetchSeconds + stage.publishSeconds;
}

/** Task-seconds spent on neither storage nor waiting for credit. */
export function computingSeconds(stage: StageSnapshot): number {
  return Math.max(0, stage.busySeconds - storageSeconds(stage));
}
