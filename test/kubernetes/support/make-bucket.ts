import { BucketAlreadyOwnedByYou, CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";

try {
  await new S3Client({ forcePathStyle: true }).send(new CreateBucketCommand({ Bucket: "headrace-test" }));
} catch (error) {
  if (!(error instanceof BucketAlreadyOwnedByYou)) throw error;
}
