import type { V1ContainerStatus } from "@kubernetes/client-node";
import type { Pod, Wire } from "../api/resources.ts";
import { componentOf } from "../objects/names.ts";

export type ContainerStatus = Wire<V1ContainerStatus>;

/** A pod that is still being set up after this long is worth asking the kubelet about. */
export const SLOW_START_MS = 4000;
/** The kubelet kills at the end of the grace period. A pod that stays longer is on a node that has gone. */
const KILL_MARGIN_MS = 2000;

/** Milliseconds since 1970, or 0. */
export function timeOf(text: string | undefined): number {
  return text ? Date.parse(text) : 0;
}

/** Ours, as opposed to a sidecar. */
export function mainContainer(pod: Pod): ContainerStatus | undefined {
  const name = componentOf(pod) === "executor" ? "executor" : "driver";
  return pod.status?.containerStatuses?.find((container) => container.name === name);
}

export function isDeleted(pod: Pod): boolean {
  return pod.metadata.deletionTimestamp !== undefined;
}

export function isTerminal(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

/** Our container will not run again, whatever sidecars do. */
export function hasEnded(pod: Pod): boolean {
  const exitCode = mainContainer(pod)?.state?.terminated?.exitCode;
  return isTerminal(pod) || exitCode === 0 || (exitCode !== undefined && pod.spec?.restartPolicy === "Never");
}

export function isRunning(pod: Pod): boolean {
  return mainContainer(pod)?.state?.running !== undefined;
}

/** Ours or a sidecar. */
export function hasRunningContainer(pod: Pod): boolean {
  return !isTerminal(pod) && (pod.status?.containerStatuses?.some(({ state }) => state?.running) ?? false);
}

export function isReady(pod: Pod): boolean {
  return pod.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}

/** Until when a pod may still be writing to storage. */
export function activeUntil(pod: Pod): number {
  if (hasEnded(pod)) return 0;
  return isDeleted(pod) ? timeOf(pod.metadata.deletionTimestamp) + KILL_MARGIN_MS : Infinity;
}

/** From when to look for the kubelet's warnings, for a pod whose own status does not say what it waits for. */
export function slowFrom(pod: Pod): number | undefined {
  const first = pod.status?.initContainerStatuses?.[0] ?? mainContainer(pod);
  const isSettingUp = /^(ContainerCreating|PodInitializing)$/.test(first?.state?.waiting?.reason ?? "");
  return isSettingUp && !isDeleted(pod) ? timeOf(pod.status?.startTime) + SLOW_START_MS : undefined;
}
