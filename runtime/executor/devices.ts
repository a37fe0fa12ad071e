/**
 * An instance's `CUDA_VISIBLE_DEVICES`. `gpus` are indexes into the executor's own, which are `visible`.
 * With more logical GPUs than devices, the indexes wrap around.
 */
export function visibleDevices(gpus: number[], visible: string | undefined): string {
  if (visible === undefined) return gpus.join(",");
  const devices = visible
    .split(",")
    .map((device) => device.trim())
    .filter(Boolean);
  if (devices.length === 0) return "";
  return [...new Set(gpus.map((index) => devices[index % devices.length]))].join(",");
}
