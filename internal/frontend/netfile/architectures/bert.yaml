{{- $roberta := ne (word "model_type") "bert"}}
{{- only "position_embedding_type" "absolute"}}{{only "is_decoder" false}}{{only "add_cross_attention" false}}
{{- $start := 0}}{{if $roberta}}{{$start = next (whole "pad_token_id" 1)}}{{end -}}
# BERT. RoBERTa and XLM-R differ only in that their positions start after the padding token's id.
name: {{word "model_type"}}
constants:
  width: {{whole "hidden_size" 768}}
  eps: {{number "layer_norm_eps" 1e-12}}
  dropout: {{number "hidden_dropout_prob" 0.1}}
inputs:
  input_ids: {shape: [-1], dtype: int64}
  attention_mask: {shape: [-1], dtype: int64}
  token_type_ids: {shape: [-1], dtype: int64}
blocks:
  encoder:
    inputs: [input, seen]
    layers:
      - {name: attend, type: attention, from: [input, seen], heads: {{whole "num_attention_heads" 12}}, mask: true, dropout: {{number "attention_probs_dropout_prob" 0.1}}}
      - {name: attended, type: dropout, rate: $dropout}
      - {type: add, from: [attended, input]}
      - {name: mixed, type: layer_norm, eps: $eps}
      - {name: up, type: dense, units: {{whole "intermediate_size" 3072}}, last_axis: true}
      - {{activation "hidden_act" "gelu"}}
      - {name: down, type: dense, units: $width, last_axis: true}
      - {name: fed, type: dropout, rate: $dropout}
      - {type: add, from: [fed, mixed]}
      - {name: norm, type: layer_norm, eps: $eps}
layers:
  - {name: words, type: embedding, from: input_ids, count: {{whole "vocab_size" 30522}}, units: $width}
  - {name: types, type: embedding, from: token_type_ids, count: {{whole "type_vocab_size" 2}}, units: $width}
  - {type: add, from: [words, types]}
  - {name: positions, type: positions, count: {{whole "max_position_embeddings" 512}}, start: {{$start}}}
  - {name: norm, type: layer_norm, eps: $eps}
  - {name: embedded, type: dropout, rate: $dropout}
  - {name: body, type: encoder, from: [embedded, attention_mask], repeat: {{whole "num_hidden_layers" 12}}}
  - {name: last_hidden_state, type: identity}
{{- if classes}}
  - {type: slice, end: 1}
  - {name: pool, type: dense, units: $width}
  - tanh
  - {type: dropout, rate: $dropout}
  - {name: logits, type: dense, units: {{classes}}}
{{- end}}
---
context: {{less (whole "max_position_embeddings" 512) $start}}
prefixes: [bert., roberta.]
weights:
  words: [embeddings.word_embeddings]
  types: [embeddings.token_type_embeddings]
  positions: [embeddings.position_embeddings]
  norm: [embeddings.LayerNorm]
  body.*.attend.in_proj: [encoder.layer.*.attention.self.query, encoder.layer.*.attention.self.key, encoder.layer.*.attention.self.value]
  body.*.attend.out_proj: [encoder.layer.*.attention.output.dense]
  body.*.mixed: [encoder.layer.*.attention.output.LayerNorm]
  body.*.up: [encoder.layer.*.intermediate.dense]
  body.*.down: [encoder.layer.*.output.dense]
  body.*.norm: [encoder.layer.*.output.LayerNorm]
  pool: [{{if $roberta}}classifier.dense{{else}}pooler.dense{{end}}]
  logits: [{{if $roberta}}classifier.out_proj{{else}}classifier{{end}}]
