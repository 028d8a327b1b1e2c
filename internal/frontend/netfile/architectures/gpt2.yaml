{{- only "scale_attn_weights" true}}{{only "scale_attn_by_inverse_layer_idx" false}}{{only "add_cross_attention" false}}{{noClasses -}}
# GPT-2.
name: gpt2
constants:
  words: {{whole "vocab_size" 50257}}
  width: {{whole "n_embd" 768}}
  eps: {{number "layer_norm_epsilon" 1e-5}}
  dropout: {{number "resid_pdrop" 0.1}}
inputs:
  input_ids: {shape: [-1], dtype: int64}
blocks:
  decoder:
    - {name: attend_norm, type: layer_norm, eps: $eps}
    - {name: attend, type: attention, heads: {{whole "n_head" 12}}, causal: true, dropout: {{number "attn_pdrop" 0.1}}}
    - {name: attended, type: dropout, rate: $dropout}
    - {name: mixed, type: add, from: [attended, input]}
    - {name: feed_norm, type: layer_norm, eps: $eps}
    - {name: up, type: dense, units: {{or (whole "n_inner" 0) "4 * $width"}}, last_axis: true}
    - {{activation "activation_function" "gelu_new"}}
    - {name: down, type: dense, units: $width, last_axis: true}
    - {name: fed, type: dropout, rate: $dropout}
    - {type: add, from: [fed, mixed]}
layers:
  - {name: words, type: embedding, count: $words, units: $width}
  - {name: positions, type: positions, count: {{whole "n_positions" 1024}}}
  - {type: dropout, rate: {{number "embd_pdrop" 0.1}}}
  - {name: body, type: decoder, repeat: {{whole "n_layer" 12}}}
  - {name: last_hidden_state, type: layer_norm, eps: $eps}
  - {name: logits, type: dense, units: $words, last_axis: true, bias: false{{if flag "tie_word_embeddings" true}}, tie: words{{end}}}
---
causal: true
context: {{whole "n_positions" 1024}}
prefixes: [transformer.]
weights:
  words: [wte]
  positions: [wpe]
  body.*.attend_norm: [h.*.ln_1]
  body.*.attend.in_proj: [h.*.attn.c_attn]
  body.*.attend.out_proj: [h.*.attn.c_proj]
  body.*.feed_norm: [h.*.ln_2]
  body.*.up: [h.*.mlp.c_fc]
  body.*.down: [h.*.mlp.c_proj]
  last_hidden_state: [ln_f]
  logits: [lm_head]
transposed: [body.*.attend.in_proj, body.*.attend.out_proj, body.*.up, body.*.down]
