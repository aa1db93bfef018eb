# What cronjob.yaml creates each night. `evalfleet run` takes it too.
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  generateName: nightly-
spec:
  models:
    # With no revision it is asked afresh every night, whatever weights are behind the name.
    - name: served
      openAI:
        baseURL: http://llm.serving:8000/v1
        model: qwen3-8b
  datasets:
    - benchmark: gsm8k
    - benchmark: bbh
      limit: 50
  summaryGroups:
    - name: reasoning
      members: [gsm8k, bbh]
  gates:
    - {dataset: gsm8k, min: 80}
    - {dataset: reasoning, maxDrop: 3, baseline: {experiment: LastPassed}}
  storage:
    claimName: evals
    # Fixed: by default it follows the run's name, and every night would be the first.
    workDir: outputs/nightly
