apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata:
  name: rag
spec:
  stages:
    - name: questions
      read: { format: jsonl, path: questions.jsonl }
    - name: tokenize
      mapBatches:
        use: tokenize
        with:
          tokenizer: hf://Xenova/all-MiniLM-L6-v2/tokenizer.json
          column: question
          maxLength: 256
          keepInput: true
    - name: embed
      mapBatches:
        use: onnx
        with:
          model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
          outputs: { last_hidden_state: embedding }
          pooling: mean
          l2Normalize: true
      resources: { gpu: 1 }
    - name: retrieve
      map:
        module: retrieve.ts
        export: Retriever
        with: { index: out/index, passages: 2 }
    - name: answer
      map:
        use: llm.chat
        with:
          url: http://127.0.0.1:8000/v1
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          output: answer
          system: Answer in one sentence, from the notes alone.
          maxTokens: 40
          temperature: 0
      # It only waits for the server.
      resources: { cpu: 0.1 }
      instances: { max: 1 }
    - name: save
      write: { format: jsonl, path: out/answers, mode: overwrite }
