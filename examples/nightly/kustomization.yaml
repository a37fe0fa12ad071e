resources: [cron-job.yaml]
configMapGenerator:
  - name: nightly
    files: [job.yaml, count-words.ts]
generatorOptions: { disableNameSuffixHash: true }
images:
  # The image that the chart was installed with.
  - { name: headrace, newName: headrace, newTag: 0.1.0 }
