apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: classify-images
spec:
  stages:
    - name: photos
      read: { format: binary, path: photos }
    - name: decode
      map:
        use: image.decode
        with: { width: 224, height: 224, cropFraction: 0.875, filter: bicubic }
      onError: { action: skip, maxRows: 100 }
    - name: classify
      mapBatches:
        use: onnx
        batchSize: 32
        with: { model: model/resnet50.onnx, softmax: true, topK: 1 }
      resources: { gpu: 1 }
    - name: label
      map:
        module: labels.ts
        export: Labeller
        with: { labels: model/labels.json }
    - name: save
      write: { format: parquet, path: out, mode: overwrite }
  # Inline, so that this one file is all that `kubectl apply` needs.
  code:
    files:
      labels.ts: |
        export class Labeller {
          names: string[] = [];

          async setup(ctx) {
            this.names = JSON.parse(new TextDecoder().decode(await ctx.open(ctx.args.labels).read()));
          }

          call({ path, logits_indices: [index], logits_scores: [score] }) {
            return { path, label: this.names[index], score };
          }
        }
