group: house_suite
task:
  - group: house_school
    task: [mmlu_astronomy, mmlu_world_religions]
    aggregate_metric_list: [{metric: acc, weight_by_size: true}]
  - {task: piqa, num_fewshot: 1}
  - house
  - lambada_openai
aggregate_metric_list:
  - {metric: acc, weight_by_size: false}
  - {metric: perplexity, weight_by_size: true}
