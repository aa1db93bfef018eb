title: WikiText-2, whole Wikipedia articles (Merity et al. 2016)
protocol: Perplexity of detokenized articles, per word and byte of the originals
licence: CC BY-SA 3.0 and GFDL
differs: The authors report perplexity per token of their own vocabulary. There is no generative form.
alsoCalled: [wikitext2]
rows: 62
dataset:
  hub: {id: EleutherAI/wikitext_document_level, config: wikitext-2-raw-v1, split: test}
  method: Perplexity
  prompt: "{{ page | detokenize_wikitext }}"
  countedText: "{{ page }}"
