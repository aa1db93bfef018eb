task: house_own_functions
dataset_path: openai/gsm8k
dataset_name: main
test_split: test
output_type: generate_until
description: "Solve this.\n\n"
doc_to_text: "{{question}}"
doc_to_target: "{{answer.split('#### ')[-1]}}"
gen_prefix: "The answer is"
repeats: 3
generation_kwargs: {until: ["\n\n", "Q:"], max_gen_toks: 12}
filter_list:
  - name: first
    filter: [{function: take_first}]
  - name: previous
    filter:
      - {function: custom, filter_fn: !function house.of_the_previous_row}
      - {function: majority_vote}
      - {function: take_first}
process_results: !function house.graded
metric_list:
  - {metric: length, aggregation: median, higher_is_better: false}
  - {metric: digit_acc, aggregation: !function house.pooled, higher_is_better: true}
  - {metric: digit_f1, aggregation: !function house.in_percent, higher_is_better: true}
