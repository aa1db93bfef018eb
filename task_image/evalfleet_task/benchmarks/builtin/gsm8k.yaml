title: GSM8K, grade-school word problems (Cobbe et al. 2021)
protocol: 5-shot, greedy, the final number
licence: MIT
differs: The examples are the first five of train for every row. Numbers are compared by value.
dataset:
  hub: {id: openai/gsm8k, config: main, split: test}
  prompt: "Question: {{ question }}\nAnswer:"
  answer: "{{ answer }}"
  fewShot: {count: 5, split: train}
  generation: {maxTokens: 512, baseStop: ["Question:", "</s>", "<|im_end|>"]}
  scorer: {type: Number}
