# The first rows of three built-in benchmarks, which are fetched from the Hugging Face Hub.
# On a cluster it needs the claim `evals`.
apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  name: benchmarks
spec:
  models:
    - name: smollm2
      huggingFace:
        path: HuggingFaceTB/SmolLM2-135M-Instruct
        chatTemplate: Never
  datasets:
    - benchmark: arc_easy
      limit: 50
    - benchmark: mmlu
      subsets: [astronomy, world_religions]
      limit: 10
    - benchmark: gsm8k
      limit: 5
      fewShot: {count: 2}
      generation: {maxTokens: 128}
  storage:
    claimName: evals
