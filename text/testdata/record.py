"""Record what Hugging Face's libraries give for small tokenizers and models, which the Go tests then expect.

    python record.py

It needs tokenizers, transformers and PyTorch, and downloads nothing.
"""

import json
import random
import struct
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

HERE = Path(__file__).parent
CORPUS = ["the cat sat on the mat, and the other cats didn't", "Größe matters: 12 345 naïve things weren't there", "a tower in 東京 is tall"] * 3
AWKWARD = ["", " ", "  the  cat \t sat\r\non\n\n", "Größe, naïve, İstanbul, ǅ, ﬁn, e\u0301 ΟΔΟΣ", "東京タワー。한국어", "१२३ 12345.6e-9",
           "👩‍👩‍👧 \u200b\ufeff\x00", "don't I'LL--go", "the <mask> cat<s>sat </s> [CLS]", "bobcat catnip Catnip! catnips", "t" * 120,
           "a" + "\u0301\u0323" * 20 + "\u034f\u0301"]
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
CHAT = ("{% for m in messages %}\n{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}\n"
        "{{ bos_token + m['role'] + '\\n' + m['content'] | trim + eos_token }}\n  {% endfor %}\n"
        "{% if add_generation_prompt %}{{ bos_token }}assistant\n{% endif %}")


def character_map(rules: dict[str, str]) -> bytes:
    """A double array in which each node has 256 units to itself."""
    units, replacements, bases = [256 << 10] + [0] * 511, b"", {b"": 256}
    for text, replacement in rules.items():
        key, at = text.encode(), 0
        for end in range(1, len(key) + 1):
            at = bases[key[:end - 1]] ^ key[end - 1]
            if key[:end] not in bases:
                bases[key[:end]] = len(units)
                units[at] = (at ^ len(units)) << 10 | key[end - 1]
                units += [0] * 256
        units[at] |= 1 << 8
        units[bases[key]] = 1 << 31 | len(replacements)
        replacements += replacement.encode() + b"\0"
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + replacements


def train(model: Any, trainer: Any, normalizer: Any, cutter: Any, decoder: Any, processor: Any = None) -> Tokenizer:
    t = Tokenizer(model)
    t.normalizer, t.pre_tokenizer, t.decoder, t.post_processor = normalizer, cutter, decoder, processor
    t.train_from_iterator(CORPUS, trainer)
    t.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True)])
    t.add_tokens([AddedToken("catnip", single_word=True, normalized=True), AddedToken("bob", normalized=False)])
    return t


def with_bytes(t: Tokenizer) -> Tokenizer:
    """Add the tokens of all bytes but one, so that some characters stay unknown."""
    file = json.loads(t.to_str())
    vocabulary = file["model"]["vocab"]
    for name in (f"<0x{b:02X}>" for b in range(256) if b != 0xF0):
        if isinstance(vocabulary, dict):
            vocabulary[name] = len(vocabulary)
        else:
            vocabulary.append([name, -20.0])
    file["model"]["byte_fallback"], file["added_tokens"] = True, file["added_tokens"][:3]
    return Tokenizer.from_str(json.dumps(file))


def tokenizers() -> dict[str, Tokenizer]:
    n, p, d = normalizers, pre_tokenizers, decoders
    common: dict[str, Any] = {"special_tokens": ["<s>", "</s>", "<unk>"], "show_progress": False}
    frame = processors.TemplateProcessing(single="<s> $A", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 1)])
    bytes_trainer = trainers.BpeTrainer(vocab_size=290, initial_alphabet=p.ByteLevel.alphabet(), **common)
    unigram_trainer = trainers.UnigramTrainer(vocab_size=60, unk_token="<unk>", **common)
    compiled = n.Precompiled(character_map({"ﬁ": "fi", "\t": " ", "e\u0301": "é", "ǅ": "Dž"}))
    made = {
        "wordpiece": train(models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(vocab_size=80, **common), n.BertNormalizer(),
                           p.BertPreTokenizer(), d.WordPiece(), processors.BertProcessing(("</s>", 1), ("<s>", 0))),
        "bytes": train(models.BPE(), bytes_trainer, None, p.Sequence([p.Digits(True), p.ByteLevel(add_prefix_space=False)]), d.ByteLevel()),
        "roberta": train(models.BPE(), bytes_trainer, n.NFC(), p.ByteLevel(add_prefix_space=True), d.ByteLevel(),
                         processors.RobertaProcessing(("</s>", 1), ("<s>", 0))),
        "pattern": train(models.BPE(ignore_merges=True), bytes_trainer, n.NFKC(),
                         p.Sequence([p.Split(Regex(LLAMA3), "isolated"), p.ByteLevel(add_prefix_space=False, use_regex=False)]), d.ByteLevel(),
                         processors.Sequence([processors.ByteLevel(), frame])),
        "fallback": with_bytes(train(models.BPE(unk_token="<unk>", fuse_unk=True), trainers.BpeTrainer(vocab_size=70, **common),
                                     n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")]), None,
                                     d.Sequence([d.Replace("▁", " "), d.ByteFallback(), d.Fuse(), d.Strip(" ", 1, 0)]), frame)),
        "suffix": train(models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"), trainers.BpeTrainer(vocab_size=80, end_of_word_suffix="</w>", **common),
                        n.Sequence([n.NFKD(), n.StripAccents(), n.Lowercase()]), p.Whitespace(), d.BPEDecoder()),
        "unigram": train(models.Unigram(), unigram_trainer, n.Sequence([compiled, n.Replace(Regex(" {2,}"), " "), n.Strip(False, True)]),
                         p.Metaspace(), d.Metaspace(), frame),
        "first": with_bytes(train(models.Unigram(), unigram_trainer, n.Sequence([n.Nmt(), n.NFD()]), p.Metaspace(prepend_scheme="first", split=False),
                                  d.Sequence([d.ByteFallback(), d.Metaspace(prepend_scheme="first")]))),
    }
    for behavior in ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"):
        cutter = p.Sequence([p.Punctuation(behavior), p.Split(Regex(r"t|\s"), behavior, invert=behavior.startswith("merged")), p.Digits(False)])
        made[behavior] = train(models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer(**common), None, cutter, None)
    return made


def tokenizer_case(name: str, t: Tokenizer, texts: list[str]) -> dict[str, Any]:
    case = {"name": name, "tokenizer": json.loads(t.to_str()), "texts": texts, "ids": [t.encode(text).ids for text in texts]}
    case["decoded"], pairs = [t.decode(t.encode(text).ids) for text in texts], []
    for first, second, limit in ((CORPUS[0], CORPUS[1], 0), (CORPUS[0], CORPUS[0], 13), ("the", CORPUS[1], 12), (CORPUS[0], "a cat", 14)):
        if limit:
            t.enable_truncation(limit)
        pair = t.encode(first, second)
        pairs.append({"texts": [first, second], "limit": limit, "ids": pair.ids, "types": pair.type_ids})
        t.no_truncation()
    return case | {"pairs": pairs}


def write(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def model_case(name: str, model: Any, t: Tokenizer) -> dict[str, Any]:
    """Save a model with random weights, and return what it gives for a text."""
    for parameter in model.parameters():
        parameter.data = (torch.randn_like(parameter) * 0.4).bfloat16().float()
    ids = t.encode(CORPUS[0]).ids
    with torch.no_grad():
        output = model.eval()(torch.tensor([ids]))[0][0]
        case: dict[str, Any] = {"name": name, "ids": ids, "last": [round(x, 6) for x in output.reshape(-1, output.shape[-1])[-1].tolist()]}
        if model.can_generate():
            longer = list(ids)
            for _ in range(24):
                longer.append(int(model(torch.tensor([longer])).logits[0, -1].argmax()))
            case |= {"greedy": longer[len(ids):], "loss": float(model(torch.tensor([ids]), labels=torch.tensor([ids])).loss)}
    model.bfloat16().save_pretrained(HERE / name)
    t.save(str(HERE / name / "tokenizer.json"), pretty=False)
    return case


def main() -> None:
    r, made, tf = random.Random(0), tokenizers(), transformers
    texts = AWKWARD + CORPUS[:3] + ["".join(r.choices(" ".join(AWKWARD[:9] + CORPUS), k=r.randrange(20))) for _ in range(20)]
    write(HERE / "tokenizers.json", [tokenizer_case(name, t, texts) for name, t in made.items()])
    torch.manual_seed(0)
    small: dict[str, Any] = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 128, "vocab_size": 296}
    small |= {"bos_token_id": 0, "eos_token_id": 1}
    wide = small | {"intermediate_size": 24}
    rotary = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
              "original_max_position_embeddings": 64}
    write(HERE / "models.json", [
        model_case("bert", tf.BertModel(tf.BertConfig(**wide)), made["wordpiece"]),
        model_case("roberta", tf.RobertaForSequenceClassification(tf.RobertaConfig(num_labels=1, pad_token_id=2, **wide)), made["roberta"]),
        model_case("gpt2", tf.GPT2LMHeadModel(tf.GPT2Config(**small)), made["bytes"]),
        model_case("llama", tf.LlamaForCausalLM(tf.LlamaConfig(num_key_value_heads=2, rope_parameters=rotary, **wide)), made["bytes"]),
        model_case("qwen2", tf.Qwen2ForCausalLM(tf.Qwen2Config(num_key_value_heads=1, tie_word_embeddings=True, **wide)), made["bytes"]),
    ])
    write(HERE / "llama/tokenizer_config.json", {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": CHAT})


if __name__ == "__main__":
    main()
