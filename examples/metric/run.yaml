# A metric of your own, from the file beside this one: `evalfleet run examples/metric/run.yaml`.
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  name: spelling
spec:
  models:
    - name: smollm2
      huggingFace: {path: HuggingFaceTB/SmolLM2-135M-Instruct}
  datasets:
    - name: spelling
      path: spelling.jsonl
      prompt: "Correct the spelling, and reply with the sentence alone.\n\n{{ typed }}"
      answer: "{{ meant }}"
      generation: {maxTokens: 32}
      scorer: {type: Custom, name: "word_errors.py:WordErrors"}
  gates:
    - {dataset: spelling, max: 2}
  storage:
    claimName: evals
