import { JobError } from "../../support/errors.ts";
import { isFolderUrl } from "../url.ts";

export interface Location {
  Bucket: string;
  Key: string;
}

/** A key is taken as written: `%`, `+`, `?` and `#` are ordinary characters in it. */
export function locate(url: string): Location {
  const [, Bucket, Key = ""] = /^s3:\/\/([\w.-]+)(?:\/(.*))?$/s.exec(url) ?? [];
  if (Bucket !== undefined) return { Bucket, Key };
  // The URL is not repeated: `s3://key:secret@bucket` is one way to get here.
  throw new JobError(
    "InvalidUrl",
    "An S3 URL is written s3://bucket/key, and a bucket's name has only letters, digits, dots and hyphens. " +
      "The endpoint and the keys come from the AWS_* variables, not from the URL.",
  );
}

export function locateObject(url: string): Location {
  const location = locate(url);
  if (!isFolderUrl(url)) return location;
  throw new JobError("NotAFile", `${url} is a folder where an object should be. Name an object in it.`);
}
