import { read, save, story } from "./story.ts";

story(
  "a new driver runs only the tasks that had not ended",
  { stages: [read, save] },
  `
    > executorJoined e1 cpu=1
    > listed read splits=2 last
        record listed read splits=2 last
        record created read0
        start read0a on=e1 split=0
    > complete read0a
        credit read0a
        record published read0a.0
        record ended read0
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0
    > restart
    > executorJoined e1 cpu=1
        start save0b on=e1 inputs=read0a.0
    > finished save0b
        record ended save0
        delete read0a.0
        record created read1
        start read1a on=e1 split=1
  `,
);

story(
  "a new driver resumes a task at the checkpoint that the journal has",
  { stages: [read, save] },
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > emit read0a rows=10
        credit read0a
        record published read0a.0
    > emit read0a rows=10
        credit read0a
        record published read0a.1
    # The record of read0a.1 was not committed, so its rows are made again.
    > restart uncommitted=1
    > executorJoined e1 cpu=1
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0
    > finished save0a
        record ended save0
        delete read0a.0
        start read0b on=e1 split=0 from=10
  `,
);

story(
  "a new driver rebuilds a partition that is no longer in storage",
  { stages: [read, save] },
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > complete read0a
        credit read0a
        record published read0a.0
        record ended read0
        stageDone read
        record created save0 inputs=read0a.0
        start save0a on=e1 inputs=read0a.0
    > restart missing=read0a.0
    > executorJoined e1 cpu=1
        stageDone read
        start read0b on=e1 split=0 recorded=0 rebuild=0
    > published read0b
    > finished read0b
        start save0b on=e1 inputs=read0b.0
  `,
);

story(
  "a new driver keeps the instances that executors have loaded",
  { stages: [read, { ...save, resources: { gpu: 1 } }] },
  `
    > executorJoined e1 cpu=1 gpu=1
        startInstance save#0 on=e1 gpus=0
    > instanceReady save#0
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > complete read0a
        credit read0a
        record published read0a.0
        record created save0 inputs=read0a.0
        start save0a on=save#0 inputs=read0a.0
        record ended read0
        stageDone read
    > restart
    > executorJoined e1 cpu=1 gpu=1 instances=save#0
        stageDone read
        start save0b on=save#0 inputs=read0a.0
  `,
);

story(
  "a new driver finishes at once if every task has ended",
  { stages: [read, save] },
  `
    > executorJoined e1 cpu=1
    > listed read splits=1 last
        record listed read splits=1 last
        record created read0
        start read0a on=e1 split=0
    > finished read0a
        record ended read0
        stageDone read
        stageDone save
        finish
    > restart
    > tick
        stageDone read
        stageDone save
        finish
  `,
);
