{{- $width := whole "hidden_size" 4096}}{{$heads := whole "num_attention_heads" 32}}
{{- $qwen := eq (word "model_type") "qwen2"}}{{$bias := flag "attention_bias" false}}
{{- only "head_dim" (per $width $heads)}}{{only "use_sliding_window" false}}{{only "rope_interleaved" false}}{{noClasses}}
{{- only "partial_rotary_factor" 1}}{{only "rope_parameters.partial_rotary_factor" 1}}
{{- $base := number "rope_parameters.rope_theta" (number "rope_theta" 10000) -}}
# Llama. Qwen2 differs only in that its queries, keys and values have biases.
name: {{word "model_type"}}
constants:
  words: {{whole "vocab_size" 32000}}
  width: {{$width}}
  wide: {{whole "intermediate_size" 11008}}
  eps: {{number "rms_norm_eps" 1e-6}}
  bias: {{flag "mlp_bias" false}}
inputs:
  input_ids: {shape: [-1], dtype: int64}
blocks:
  decoder:
    - {name: attend_norm, type: rms_norm, eps: $eps}
    - name: attend
      type: attention
      heads: {{$heads}}
      key_heads: {{whole "num_key_value_heads" $heads}}
      causal: true
      rotary: true
      rotary_base: {{$base}}
      {{- with rotaryScale $base (per $width $heads)}}
      rotary_scale: {{.}}
      {{- end}}
      bias: {{or $qwen $bias}}
      out_bias: {{and (not $qwen) $bias}}
      dropout: {{number "attention_dropout" 0}}
    - {name: mixed, type: add, from: [attend, input]}
    - {name: feed_norm, type: rms_norm, eps: $eps}
    - {name: up, type: dense, units: $wide, last_axis: true, bias: $bias}
    - {name: gate, type: dense, units: $wide, last_axis: true, bias: $bias, from: feed_norm}
    - {{activation "hidden_act" "silu" "open"}}
    - {type: mul, from: [open, up]}
    - {name: down, type: dense, units: $width, last_axis: true, bias: $bias}
    - {type: add, from: [down, mixed]}
layers:
  - {name: words, type: embedding, count: $words, units: $width}
  - {name: body, type: decoder, repeat: {{whole "num_hidden_layers" 32}}}
  - {name: last_hidden_state, type: rms_norm, eps: $eps}
  - {name: logits, type: dense, units: $words, last_axis: true, bias: false{{if flag "tie_word_embeddings" false}}, tie: words{{end}}}
---
causal: true
context: {{whole "max_position_embeddings" 2048}}
prefixes: [model.]
weights:
  words: [embed_tokens]
  body.*.attend_norm: [layers.*.input_layernorm]
  body.*.attend.in_proj: [layers.*.self_attn.q_proj, layers.*.self_attn.k_proj, layers.*.self_attn.v_proj]
  body.*.attend.out_proj: [layers.*.self_attn.o_proj]
  body.*.feed_norm: [layers.*.post_attention_layernorm]
  body.*.up: [layers.*.mlp.up_proj]
  body.*.gate: [layers.*.mlp.gate_proj]
  body.*.down: [layers.*.mlp.down_proj]
  last_hidden_state: [norm]
  logits: [lm_head]
