import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import type { Resources } from "../../protocol/plan.ts";
import type { OnnxArgs } from "../../spec/builtins/onnx.ts";

const MAX_FALLBACK_THREADS = 16;

interface Machine {
  cores: number;
  hasGpu: boolean;
}

export interface Placement {
  device: "cpu" | "cuda";
  threads: number;
  /** The stage holds a GPU slot with no device behind it. */
  isGpuMissing: boolean;
}

export function choosePlacement(
  args: Pick<OnnxArgs, "device" | "threads">,
  resources: Resources,
  machine: Machine,
): Placement {
  const wantsGpu = args.device === "auto" && resources.gpu > 0;
  const device = args.device === "cuda" || (wantsGpu && machine.hasGpu) ? "cuda" : "cpu";
  // A stage with a GPU share holds no CPU slot, so on the CPU it takes that share of the machine instead.
  const gpuShare = Math.min(MAX_FALLBACK_THREADS, machine.cores * Math.min(1, resources.gpu));
  const cores = resources.cpu === 0 && device === "cpu" ? gpuShare : Math.min(resources.cpu, machine.cores);
  const threads = args.threads ?? Math.max(1, Math.floor(cores));
  return { device, threads, isGpuMissing: wantsGpu && !machine.hasGpu };
}

export function detectMachine(): Machine {
  const devices = process.platform === "linux" ? readdirSync("/dev") : [];
  return { cores: availableParallelism(), hasGpu: gpuIsVisible(devices, process.env.CUDA_VISIBLE_DEVICES) };
}

/** A logical slot, or a node that merely advertises `nvidia.com/gpu`, puts no device in `/dev`. */
export function gpuIsVisible(devices: string[], visibleDevices: string | undefined): boolean {
  if (visibleDevices !== undefined && !/^(\d|GPU-|MIG-)/.test(visibleDevices)) return false;
  return devices.some((name) => /^nvidia\d+$/.test(name));
}
