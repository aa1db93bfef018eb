# With `kubectl apply` this goes through the bridge, and with `evalfleet run` straight to Slurm.
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata: {name: on-slurm}
spec:
  models:
    - name: smollm2
      huggingFace: {path: HuggingFaceTB/SmolLM2-135M-Instruct}
      gpus: 1
  datasets:
    - name: arithmetic
      path: data/arithmetic.csv
      prompt: "{{ question }}"
      answer: "{{ answer }}"
      generation: {maxTokens: 64}
      scorer: {type: Number}
  runner:
    type: Slurm
    bridge: hpc-a
    slurm: {partition: gpu, time: 30}
