// Lists a folder for a `read`. An incremental sink has old and new rows side by side during a commit, so it gives only
// the files of one `_SUCCESS`.
import { storageFor } from "../../../storage/registry.ts";
import type { ListingOptions, ObjectInfo } from "../../../storage/storage.ts";
import { joinUrl, relativeUrl } from "../../../storage/url.ts";
import { JobError } from "../../../support/errors.ts";
import { PackedList } from "../../../support/packed-list.ts";
import { isPart } from "../layout/paths.ts";
import type { Selection } from "../layout/pattern.ts";
import { INPUTS_PREFIX, peekSuccess, streamSuccess, SUCCESS } from "../layout/success.ts";
import { UrlMap } from "./url-map.ts";

const PAGE_OBJECTS = 1000;

interface Options extends Omit<ListingOptions, "namePrefix"> {
  secretName?: string;
  /** Told of each file that the selection would give, but that is not part of the sink. */
  onUncommitted: (url: string) => void;
}

/** The objects below the selection's folder, whether it matches them or not. */
export async function* listCommitted(selection: Selection, options: Options): AsyncGenerator<ObjectInfo[]> {
  const { folder, namePrefix } = selection;
  const { secretName, signal, onUnreadable } = options;
  const list = () => storageFor(folder, secretName).list(folder, { namePrefix, signal, onUnreadable });
  let isPlain = false;
  for await (const page of list()) {
    isPlain ||= !mayBeIncremental(folder, page) || !(await peekSuccess(folder, secretName))?.head.incremental;
    if (!isPlain) return yield* listSink(selection, options, list);
    yield page;
  }
}

/** Judges by the first page, so that other folders cost no request. `_INPUTS` sorts before `_SUCCESS`. */
function mayBeIncremental(folder: string, page: ObjectInfo[]): boolean {
  const [inputs, success] = [joinUrl(folder, INPUTS_PREFIX), joinUrl(folder, SUCCESS)];
  const marker = page.find(({ url }) => url === success || url.startsWith(inputs));
  return marker ? marker.url !== success : page.some(({ url }) => isPart(url));
}

/** A commit may replace files during a listing, so nothing is given until one has shown all that `_SUCCESS` names. */
async function* listSink(
  { folder, matches }: Selection,
  { secretName, onUncommitted }: Options,
  list: () => AsyncIterable<ObjectInfo[]>,
): AsyncGenerator<ObjectInfo[]> {
  const isChosen = (url: string) => matches(relativeUrl(folder, url));
  let lacking: string | undefined;
  for (;;) {
    const objects = new PackedList<ObjectInfo>();
    const isCommitted = new UrlMap();
    for await (const page of list()) {
      for (const object of page) {
        objects.push(object);
        isCommitted.set(object.url, 0);
      }
    }
    let run: string | undefined;
    let missing: string | undefined;
    for await (const { head, files } of streamSuccess(folder, secretName)) {
      run = head.run;
      for (const url of files.map(({ path }) => joinUrl(folder, path)))
        if (isCommitted.set(url, 1) === undefined && isChosen(url)) missing ??= url;
    }
    if (missing !== undefined) {
      if (run === lacking) throw lostFile(folder, missing);
      lacking = run;
      continue;
    }
    const page: ObjectInfo[] = [];
    for (const object of objects) {
      if (isCommitted.get(object.url) === 0 && isChosen(object.url)) onUncommitted(object.url);
      else if (page.push(object) === PAGE_OBJECTS) yield page.splice(0);
    }
    return yield page;
  }
}

function lostFile(folder: string, url: string): JobError {
  return new JobError(
    "OutputDamaged",
    `${url} is missing, but the ${SUCCESS} of the incremental sink ${folder} lists it. Restore the file, or delete ` +
      "the folder and run the job that fills it again.",
  );
}
