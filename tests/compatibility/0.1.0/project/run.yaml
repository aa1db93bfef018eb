apiVersion: evalfleet.dev/v1alpha1
kind: EvalRun
metadata:
  name: quiz-run
spec:
  datasets:
  - answer: '{{ twice }}'
    fewShot:
      count: 1
      pick: Random
    generation:
      temperature: 0.5
    name: quiz
    passAtK:
    - 2
    path: quiz.jsonl
    prompt: Double {{ number }}
    repeats: 2
    scorer:
      type: Number
  - answer: '{{ twice }}'
    name: judged
    path: quiz.jsonl
    prompt: Double {{ number }}
    scorer:
      judge: judge
      type: Judge
  eval:
    partitioner:
      n: 2
      type: Naive
  judges:
  - name: judge
    openAI:
      baseURL: http://127.0.0.1:46881/v1
      model: judge
      revision: '1'
  models:
  - name: served
    openAI:
      baseURL: http://127.0.0.1:46881/v1
      model: served
      retries: 0
      revision: '1'
  - name: unpinned
    openAI:
      baseURL: http://127.0.0.1:46881/v1
      model: unpinned
      retries: 0
  storage:
    workDir: work
  summaryGroups:
  - members:
    - quiz
    - judged
    name: both
