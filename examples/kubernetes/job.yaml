# A first job for a new cluster. It needs no data and no GPU, only the chart's trial storage.
apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: primes
spec:
  stages:
    - name: numbers
      read: { format: range, count: 100000 }
    - name: primes
      filter: { module: primes.ts }
    - name: save
      write: { format: parquet, path: s3://headrace/primes, mode: overwrite }
  executors:
    - name: cpu
      replicas: { max: 2 }
      resources: { cpu: 250m, memory: 512Mi }
  code:
    files:
      primes.ts: |
        export default function isPrime({ id }: { id: number }): boolean {
          for (let divisor = 2; divisor * divisor <= id; divisor++) if (id % divisor === 0) return false;
          return id > 1;
        }
