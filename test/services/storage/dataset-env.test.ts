import { join } from "node:path";
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Dataset } from "../../../runtime/index.ts";
import { tempDir } from "../../support/jobs.ts";
import { type S3Server, startS3 } from "../../support/storage/s3.ts";

const Bucket = "headrace-test";
let servers: S3Server[];

beforeAll(async () => {
  servers = [await startS3(), await startS3()];
  for (const { client, endpoint } of servers)
    await client.send(new PutObjectCommand({ Bucket, Key: "in/a.txt", Body: endpoint }));
});
afterAll(() => Promise.all(servers.map((server) => server.stop())));

/** The same settings as `server.env`, in files that only the SDK reads. */
function profileOf({ env, endpoint }: S3Server): Record<string, string> {
  const dir = tempDir({
    config: `[profile job]\nregion = us-east-1\nendpoint_url = ${endpoint}\n`,
    keys: `[job]\naws_access_key_id = ${env.AWS_ACCESS_KEY_ID}\naws_secret_access_key = ${env.AWS_SECRET_ACCESS_KEY}\n`,
  });
  return {
    AWS_PROFILE: "job",
    AWS_CONFIG_FILE: join(dir, "config"),
    AWS_SHARED_CREDENTIALS_FILE: join(dir, "keys"),
  };
}

function linesOn(variables: Record<string, string>) {
  const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  return Dataset.readText(`s3://${Bucket}/in`).configure({
    dir: tempDir(),
    cpus: 1,
    env,
    storage: { url: `s3://${Bucket}/state` },
  });
}

async function keysIn({ client }: S3Server, Prefix: string): Promise<string[]> {
  const { Contents = [] } = await client.send(new ListObjectsV2Command({ Bucket, Prefix }));
  return Contents.map(({ Key }) => Key!);
}

test.each([
  { given: "variables", envOf: (server: S3Server) => server.env },
  { given: "profiles", envOf: profileOf },
])("two jobs at once use the same URLs on different stores, given as $given", async ({ given, envOf }) => {
  const before = { ...process.env };
  await Promise.all(servers.map((server) => linesOn(envOf(server)).writeJsonl(`s3://${Bucket}/${given}`)));
  for (const server of servers) {
    const [Key] = await keysIn(server, `${given}/part-`);
    const { Body } = await server.client.send(new GetObjectCommand({ Bucket, Key }));
    expect(JSON.parse(await Body!.transformToString())).toEqual({ text: server.endpoint });
    expect(await keysIn(server, "state/")).toEqual([]);
  }
  expect({ ...process.env }).toEqual(before);
});

test("jobs that are stopped early clear up in their own stores", async () => {
  const taken = await Promise.all(servers.map((server) => linesOn(server.env).take(1)));
  expect(taken).toEqual(servers.map(({ endpoint }) => [{ text: endpoint }]));
  for (const server of servers) expect(await keysIn(server, "state/")).toEqual([]);
});
