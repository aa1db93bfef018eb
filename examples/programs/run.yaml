# A two-turn evaluation: evalfleet run examples/programs/run.yaml
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata: {name: doubted}
spec:
  models:
    - name: smollm2
      huggingFace: {path: HuggingFaceTB/SmolLM2-135M-Instruct}
  datasets:
    - name: arithmetic
      path: ../data/arithmetic.csv
      program: "holds_its_ground.py:holds_its_ground"
      generation: {maxTokens: 64}
  storage: {claimName: evals}    # only on a cluster
