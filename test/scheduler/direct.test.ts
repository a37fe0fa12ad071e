// Under the direct transport, a partition stays in the object store of the executor that made it.
// "read0a.0@e1" is an input that the attempt fetches from there.
import { type Job, read, save, story } from "./story.ts";

const direct: Job = { stages: [read, save], transport: "direct" };

story(
  "a task runs where its input is, and the input is deleted there",
  direct,
  `
    > executorJoined e1 cpu=2
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > executorJoined e2 cpu=2
    > emit read0a rows=1 inMemory
        credit read0a
        record published read0a.0
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0@e1
    > finished save0a
        record ended save0
        delete read0a.0 on=e1
  `,
);

story(
  "no free CPU waits for locality",
  direct,
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > executorJoined e2 cpu=1
    > emit read0a rows=1 inMemory
        credit read0a
        record published read0a.0
        record created save0 inputs=read0a.0
        start save0a on=e2 inputs=read0a.0@e1
  `,
);

story(
  "the partitions of a lost executor are rebuilt by lineage",
  direct,
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > complete read0a inMemory
        credit read0a
        record published read0a.0
        record ended read0
        stageDone read
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0@e1
    > executorLost e1
        delete read0a.0
        warn
        warn
    > executorJoined e2 cpu=1
        start read0b on=e2 split=0 recorded=0 rebuild=0
    > published read0b inMemory
    > finished read0b
        start save0b on=e2 inputs=read0b.0@e2
  `,
);

story(
  "a partition that was spilled outlives its executor",
  direct,
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > executorDraining e1
    > complete read0a inMemory
        credit read0a
        record published read0a.0
        record ended read0
        stageDone read
    > spilled read0a.0
    > executorLost e1
    > executorJoined e2 cpu=1
        record created save0 inputs=read0a.0
        start save0a on=e2 inputs=read0a.0
  `,
);

story(
  "an executor that the pool no longer needs is asked to spill until it holds nothing",
  { ...direct, pool: { min: 1, max: 1 } },
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > poolsChanged min=0 max=0
    > tick now=1
    > complete read0a inMemory
        credit read0a
        record published read0a.0
        record ended read0
        stageDone read
    > tick now=2
        spill on=e1
    > tick now=3
        spill on=e1
    > takeSnapshot
        pool desired=0
    > spilled read0a.0
    > tick now=4
    > takeSnapshot
        pool desired=0 surplus=e1
  `,
);

story(
  "an executor that cannot be fetched from is told to use storage from then on",
  direct,
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > executorJoined e2 cpu=1
    > emit read0a rows=1 inMemory
        credit read0a
        record published read0a.0
        record created save0 inputs=read0a.0
        start save0a on=e2 inputs=read0a.0@e1
    > failed save0a inputLost=read0a.0
        spill on=e1 forGood
        warn
        delete read0a.0 on=e1
        warn read
        start read0b on=e2 split=0 recorded=0 rebuild=0
  `,
);

story(
  "a new driver waits for executors to bring back their partitions, and frees those that it does not know",
  direct,
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > emit read0a rows=1 inMemory
        credit read0a
        record published read0a.0
    > emit read0a rows=1 inMemory
        credit read0a
        record published read0a.1
    > restart uncommitted=1 missing=read0a.0
    > executorJoined e2 cpu=1
    > executorJoined e1 cpu=1 holds=read0a.0,read0a.1
        release read0a.1 on=e1
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0@e1
        start read0b on=e2 split=0 from=1
  `,
);

story(
  "a new driver rebuilds the partitions that no executor brings back in time",
  direct,
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > complete read0a inMemory
        credit read0a
        record published read0a.0
        record ended read0
        stageDone read
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0@e1
    > restart missing=read0a.0
    > executorJoined e2 cpu=1
    > tick now=9
    > tick now=10
        stageDone read
        start read0b on=e2 split=0 recorded=0 rebuild=0
  `,
);
