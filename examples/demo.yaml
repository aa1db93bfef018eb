# Two small models on two sample datasets. `make demo` runs it on this machine.
# On a cluster it needs the claim `evals`, holding a copy of the folder data/.
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  name: demo
spec:
  models:
    - name: smollm2
      huggingFace:
        path: HuggingFaceTB/SmolLM2-135M-Instruct
        chatTemplate: Never
    - name: distilgpt2
      huggingFace:
        path: distilbert/distilgpt2
  datasets:
    - name: arithmetic
      path: data/arithmetic.csv
      prompt: "Question: {{ question }}\nAnswer:"
      answer: "{{ answer }}"
      fewShot: {count: 3, path: data/arithmetic-shots.csv}
      generation: {maxTokens: 32, stop: ["\n"]}
      scorer: {type: Number}
    - name: science
      path: data/science.jsonl
      method: LogLikelihood
      prompt: "Question: {{ question }}\nAnswer:"
      choicesFrom: options
      answer: "{{ label }}"
  storage:
    claimName: evals
