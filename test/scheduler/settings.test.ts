import { map, read, save, story } from "./story.ts";

const embed = (more: object = {}) => map("embed", { resources: { gpu: 1 }, ...more });

/** Both instances of `embed` have a task. */
const TWO_BUSY = `
    > executorJoined e1 cpu=2 gpu=3
        startInstance embed#0 on=e1 gpus=0
        startInstance embed#1 on=e1 gpus=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > instanceReady embed#1
    > instanceReady embed#0
    > emit read0a rows=1
        credit read0a
        record published read0a.0
        record created embed0 inputs=read0a.0
        start embed0a on=embed#1 inputs=read0a.0
    > emit read0a rows=1
        credit read0a
        record published read0a.1
        record created embed1 inputs=read0a.1
        start embed1a on=embed#0 inputs=read0a.1`;

story(
  "a higher instances.min starts more, and a lower max stops those that are setting up before those that are ready",
  { stages: [read, embed(), save] },
  `
    > executorJoined e1 cpu=2 gpu=3
        startInstance embed#0 on=e1 gpus=0
    > settingsChanged embed min=3
        settings on=e1
        startInstance embed#1 on=e1 gpus=1
        startInstance embed#2 on=e1 gpus=2
    > instanceReady embed#0
    > instanceReady embed#2
    > settingsChanged embed max=2
        settings on=e1
        stopInstance embed#1
    > settingsChanged embed max=1
        settings on=e1
        stopInstance embed#2
  `,
);

story(
  "an instance beyond a lower max finishes its task, takes no other, and stops",
  { stages: [read, embed({ instances: { min: 2, max: 2 } }), save] },
  `${TWO_BUSY}
    > settingsChanged embed max=1
        settings on=e1
    > emit read0a rows=1
        credit read0a
        record published read0a.2
        record created embed2 inputs=read0a.2
        start embed2a on=embed#0 inputs=read0a.2
    > emit read0a rows=1
        credit read0a
        record published read0a.3
    > finished embed0a
        record ended embed0
        stopInstance embed#1
        delete read0a.0
  `,
);

story(
  "it keeps its model if max is raised again first",
  { stages: [read, embed({ instances: { min: 2, max: 2 } }), save] },
  `${TWO_BUSY}
    > settingsChanged embed max=1
        settings on=e1
    > settingsChanged embed max=2
        settings on=e1
    > finished embed0a
        record ended embed0
        delete read0a.0
    > emit read0a rows=1
        credit read0a
        record published read0a.2
        record created embed2 inputs=read0a.2
        start embed2a on=embed#1 inputs=read0a.2
  `,
);

story(
  "instances with a new share of an allowance start only when all with the old one have gone",
  { stages: [read, embed({ instances: { min: 2, max: 2 } }), save] },
  `${TWO_BUSY}
    > settingsChanged embed min=3 max=3 allowance=20
        settings on=e1
    > finished embed0a
        record ended embed0
        stopInstance embed#1
        delete read0a.0
    > instanceEnded embed#1
    > finished embed1a
        record ended embed1
        stopInstance embed#0
        delete read0a.1
    > instanceEnded embed#0
        startInstance embed#2 on=e1 gpus=0
        startInstance embed#3 on=e1 gpus=1
        startInstance embed#4 on=e1 gpus=2
  `,
);

story(
  "a stage moves onto instances and back, and its running tasks count against max",
  { stages: [read, save] },
  `
    > executorJoined e1 cpu=2
    > listed read splits=5 last
        record listed read splits=5 last
        record created read0
        start read0a on=e1 split=0
        record created read1
        start read1a on=e1 split=1
    > settingsChanged read max=1
        settings on=e1
    > finished read0a
        record ended read0
    > finished read1a
        record ended read1
        startInstance read#0 on=e1
    > instanceReady read#0
        record created read2
        start read2a on=read#0 split=2
        record created read3
        start read3a on=read#0 split=3
    > settingsChanged read stateless
        settings on=e1
        record created read4
        start read4a on=e1 split=4
    > finished read2a
        record ended read2
    > finished read3a
        record ended read3
        stopInstance read#0
  `,
);

story(
  "the pool follows instances.min and max",
  { stages: [{ ...read, instances: { max: 1 } }, save], pool: { min: 1, max: 5 } },
  `
    > listed read splits=3 last
        record listed read splits=3 last
    > tick
    > takeSnapshot
        pool desired=1
    > settingsChanged read min=4
    > tick
    > takeSnapshot
        pool desired=4
    > settingsChanged read max=2
    > tick now=1
    > tick now=31
    > takeSnapshot
        pool desired=2
  `,
);

const tolerant = [{ ...read, onError: { action: "skip", maxRows: 5 } }, save];

story(
  "a maxRows below the rows already skipped fails the job",
  { stages: tolerant },
  `
    > executorJoined e1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > skipped read0a keys=1,2
        record rejected read0 keys=1,2
        skipped keys=1,2
    > settingsChanged read maxRows=2
        settings on=e1
    > settingsChanged read maxRows=1
        settings on=e1
        fail TooManyBadRows
  `,
);

story(
  "rows stay skipped when the stage no longer skips, under this driver and the next",
  { stages: tolerant },
  `
    > executorJoined e1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > skipped read0a keys=1,2
        record rejected read0 keys=1,2
        skipped keys=1,2
    > settingsChanged read fail
        settings on=e1
    > restart
    > executorJoined e1
        start read0b on=e1 split=0 skipped=1,2
  `,
);

story(
  "an attempt that stands still for a time-out that was set after it began is started again",
  { stages: [{ name: "read", read: { module: "source.ts" } }, save] },
  `
    > executorJoined e1 cpu=2
    > listed read splits=2 last
        record listed read splits=2 last
        record created read0
        start read0a on=e1 split=0
        record created read1
        start read1a on=e1 split=1
    > settingsChanged read timeoutSeconds=10 now=100
        settings on=e1
    > progress read1a calls=1 now=105
    > tick now=111
    > tick now=112
        warn read
        abort read0a
    # The time-out of the new attempt is its worker's to enforce.
    > failed read0a aborted
        start read0b on=e1 split=0
    > finished read1a
        record ended read1
    > tick now=200
  `,
);

story(
  "a Python instance is replaced then, since the call may never let go of it",
  { stages: [read, { name: "embed", map: { module: "model.py" }, instances: { max: 1 } }, save] },
  `
    > executorJoined e1 cpu=2
        startInstance embed#0 on=e1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > instanceReady embed#0
    > emit read0a rows=1
        credit read0a
        record published read0a.0
        record created embed0 inputs=read0a.0
        start embed0a on=embed#0 inputs=read0a.0
    > emit read0a rows=1
        credit read0a
        record published read0a.1
        record created embed1 inputs=read0a.1
        start embed1a on=embed#0 inputs=read0a.1
    > settingsChanged embed timeoutSeconds=10
        settings on=e1
    > tick now=12
        warn embed
        abort embed1a
        abort embed0a
    > failed embed1a aborted
    > failed embed0a aborted
        stopInstance embed#0
    > instanceEnded embed#0
        startInstance embed#1 on=e1
  `,
);
