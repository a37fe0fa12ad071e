// examples/classify-video under each policy, and on a longer load: node bench/builtins/video.ts [PHOTOS]
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { formatBytes, KiB } from "../../runtime/support/units.ts";
import { ROOT, startJob, tempDir } from "../../test/support/jobs.ts";

const EXAMPLE = join(ROOT, "examples/classify-video");
const DATA = join(ROOT, ".cache/tools/examples");
const LOADS = [
  { lengths: [2, 10, 30, 150], policies: ["optimistic", "static", "staged"] },
  { lengths: [2, 10, 30, 900], policies: ["optimistic"] },
];

/** Proportional set size, which counts a shared page once across processes. Linux only. */
function memoryOf(pid: number): number {
  try {
    return Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))![1]) * KiB;
  } catch {
    return 0;
  }
}

async function measure(videos: string, policy: string): Promise<string> {
  const changes = [
    `scheduling.policy=${policy}`,
    `stages.videos.read.path=${videos}`,
    `stages.classify.mapBatches.with.model=${DATA}/model/resnet50.onnx`,
    `stages.label.map.with.labels=${DATA}/model/labels.json`,
    `stages.save.write.path=${tempDir()}/out`,
  ];
  const startMs = performance.now();
  const job = startJob({
    manifest: join(EXAMPLE, "job.yaml"),
    args: ["--gpus", "1", ...changes.map((change) => `--set=${change}`)],
  });
  let peak = 0;
  const sampling = setInterval(() => {
    peak = Math.max(
      peak,
      job.descendants().reduce((sum, { pid }) => sum + memoryOf(pid), memoryOf(job.pid)),
    );
  }, 1000);
  const { code, status, stderr } = await job.done;
  clearInterval(sampling);
  if (code !== 0) throw new Error(stderr);
  const seconds = ((performance.now() - startMs) / 1000).toFixed(1);
  const frames = status.stages!.at(-1)!.rowsIn;
  return `${frames} frames, ${policy}: ${seconds} s, buffer ${formatBytes(status.buffer!.peakBytes)}, processes ${formatBytes(peak)}`;
}

execFileSync(join(ROOT, "test/setup/examples.sh"));
for (const { lengths, policies } of LOADS) {
  const videos = tempDir();
  execFileSync(join(EXAMPLE, "make-videos.sh"), [
    process.argv[2] ?? join(DATA, "photos"),
    videos,
    ...lengths.map(String),
  ]);
  for (const policy of policies) console.log(await measure(videos, policy));
}
