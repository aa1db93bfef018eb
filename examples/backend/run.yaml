# A model that bigrams.py runs. It needs no download: `evalfleet run examples/backend/run.yaml`.
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  name: bigrams
spec:
  models:
    - name: bigrams
      custom:
        backend: bigrams.py:Bigrams
        files: {corpus: corpus.txt}
        options: {smoothing: 0.1}
  datasets:
    - name: completed
      path: animals.jsonl
      prompt: "{{ start }}"
      answer: "{{ end }}"
      generation: {maxTokens: 4}
    - name: ranked
      path: animals.jsonl
      method: LogLikelihood
      prompt: "{{ start }}"
      choicesFrom: options
      answer: "{{ end }}"
  storage: {claimName: evals}    # only on a cluster
