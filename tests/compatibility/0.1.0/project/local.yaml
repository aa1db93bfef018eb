apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  name: quiz-run
spec:
  datasets:
  - answer: '{{ twice }}'
    name: quiz
    path: quiz.jsonl
    prompt: Double {{ number }}
    scorer:
      type: Number
  - answer: A
    choices:
    - '{{ twice }}'
    - none
    method: LogLikelihood
    name: ranked
    path: quiz.jsonl
    prompt: '{{ number }}'
  models:
  - generation:
      maxTokens: 4
    huggingFace:
      path: model
    name: tiny
  storage:
    workDir: work
