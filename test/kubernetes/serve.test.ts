import { expect, test } from "vitest";
import { POD, type Pod } from "../../operator/api/resources.ts";
import { LABEL } from "../../operator/objects/names.ts";
import { api, IMAGE, kubectl, NAMESPACE } from "./support/cluster.ts";
import { createJob, SMALL } from "./support/job.ts";

const CONSUME = `
import { Consumer } from "/opt/headrace/dist/runtime/index.js";

const shares = await Promise.all([0, 1].map(async (rank) => {
  const ids = [];
  for await (const table of new Consumer({ endpoint: process.env.ENDPOINT, rank }))
    ids.push(...Array.from(table.getChild("id"), Number));
  return ids;
}));
console.log(JSON.stringify({ shares: shares.map((ids) => ids.length), distinct: new Set(shares.flat()).size }));`;

test("a pod takes its batches with the endpoint and the Secret that the status names", async (context) => {
  const job = await createJob(context, "serve", {
    stages: [
      { name: "ids", read: { format: "range", count: 1001 } },
      { name: "feed", serve: { consumers: 2, equal: true, batchSize: 100 } },
    ],
  });
  const { endpoint, secretName } = (await job.statusWhere("an endpoint", ({ serve }) => serve?.endpoint))
    .serve!;
  const token = { secretKeyRef: { name: secretName!, key: "serveToken" } };
  const container = {
    name: "trainer",
    image: IMAGE,
    command: ["node", "--input-type=module", "--eval", CONSUME],
    env: [
      { name: "ENDPOINT", value: endpoint },
      { name: "HEADRACE_SERVE_TOKEN", valueFrom: token },
    ],
    resources: { requests: SMALL },
    securityContext: {
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
  const metadata = {
    generateName: "trainer-",
    namespace: NAMESPACE,
    labels: { [LABEL.consumerOf]: job.name },
  };
  const trainer = { ...POD, metadata, spec: { restartPolicy: "Never", containers: [container] } };
  const pod = await api.create(trainer);
  context.onTestFinished(async () => {
    await api.delete(pod);
  });
  await job.until("the trainer's end", async () =>
    /Succeeded|Failed/.test((await api.get<Pod>(pod)).status?.phase ?? ""),
  );

  const printed = await kubectl(["logs", "--namespace", NAMESPACE, pod.metadata.name!]);
  expect(printed.trim()).toBe(JSON.stringify({ shares: [500, 500], distinct: 1000 }));
  expect((await job.succeeded()).serve).toEqual({ endpoint, secretName, epoch: 1, leftoverRows: 1 });
});
