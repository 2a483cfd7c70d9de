"""Tiny untrained backbones of each family, so that no test needs a download."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from hopgraph.model.gmqs.backbone.task import BackboneTask
from hopgraph.model.gmqs.settings import from_preset
from hopgraph.model.systems import SYSTEMS
from support import CPU, rows_of, with_open_gates

_SPECIALS = ["<pad>", "</s>", "<unk>", "<s>"]
_TEMPLATES = {
    "bert": ("<s> $A </s>", "<s> $A </s> $B:1 </s>:1"),
    "t5": ("$A </s>", "$A </s> $B </s>"),
    "bart": ("<s> $A </s>", "<s> $A </s> </s> $B </s>"),
}


def untrained(folder, model="gmqs-abs-joint", **changes):
    torch.manual_seed(0)
    variant = SYSTEMS[model].variant
    settings = from_preset(model, "tiny", {"backbone": folder, **changes}, variant.is_abstractive)
    system = BackboneTask(variant, settings, CPU)
    system.network.eval()
    return with_open_gates(system)


def save_backbone(family, shards, folder):
    """Saves a random "bert", "t5" or "bart", with a tokenizer trained on the shards, and returns its path."""
    pieces = Tokenizer(models.BPE(unk_token="<unk>"))
    pieces.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces.decoder = decoders.ByteLevel()
    texts = [text for row in rows_of(shards, "dev") for text in (row["question"], *row["sentences"])]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pieces.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=600, special_tokens=_SPECIALS, initial_alphabet=alphabet)
    )
    pieces.post_processor = processors.TemplateProcessing(*_TEMPLATES[family], [("<s>", 3), ("</s>", 1)])
    names = ["input_ids", "attention_mask", *(["token_type_ids"] if family == "bert" else [])]
    marks = dict(zip(("pad_token", "eos_token", "unk_token", "bos_token"), _SPECIALS, strict=True))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, model_input_names=names, **marks
    ).save_pretrained(folder)

    torch.manual_seed(0)
    _model(
        family, {"vocab_size": pieces.get_vocab_size(), "pad_token_id": 0, "eos_token_id": 1}
    ).save_pretrained(folder)
    return str(folder)


def save_judge(shards, folder):
    """Saves a random NLI model, and returns its path."""
    config = transformers.AutoConfig.from_pretrained(save_backbone("bert", shards, folder))
    config.id2label = dict(enumerate(["contradiction", "entailment", "neutral"]))
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    return str(folder)


def _model(family, ids):
    if family == "bert":
        sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
        return transformers.BertModel(transformers.BertConfig(**ids, **sizes))
    if family == "t5":
        sizes = {"d_model": 24, "d_kv": 12, "d_ff": 32, "num_layers": 2, "num_heads": 2}
        tasks = {"summarization": {"prefix": "summarize:"}}
        config = transformers.T5Config(**ids, **sizes, decoder_start_token_id=0, task_specific_params=tasks)
        return transformers.T5ForConditionalGeneration(config)
    halves = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in halves.items()}
    marks = {"bos_token_id": 3, "decoder_start_token_id": 1, "forced_eos_token_id": None}
    return transformers.BartForConditionalGeneration(
        transformers.BartConfig(**ids, **sizes, **marks, d_model=24, init_std=0.5)
    )
