# A token spans the end of its prompt, which a function draws at random.
include: _arc.yml
task: house_seam
tag: house
doc_to_text: !function house.ends_inside_a_word
target_delimiter: ""
doc_to_choice: ["e sun", "e moon", "at star", "is rock", "ose two"]
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
