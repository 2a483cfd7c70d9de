"""Pretrained readers. Whatever the model, an answer is a span of one sentence, or yes or no."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from ..errors import UserError
from ..pipeline.annotate.sentences import Span, has_word
from ..pipeline.shards import YES_NO
from .devices import has_bf16, inference
from .pretrained import load_any_tokenizer, load_config, load_model, load_tokenizer, loading
from .prompts import NO_ANSWER, READER, Prompt, Reader, SpanAnswer
from .spans import MID_WORD, best_spans, span_mask, whole_words

_ANSWER_TOKENS = 24  # the longest answer
_TOKEN_CHARACTERS = 20  # the longest token that is looked up
_WORD_START = re.compile(r"(?<!\S)\S|(?<![\w.,'’-])\w")


def load_reader(name: str, device: torch.device, revision: str | None = None) -> Reader:
    with loading(name):
        config = load_config(name, revision)
        architecture = (config.architectures or [""])[0]
        if architecture.endswith("ForQuestionAnswering"):
            return ExtractiveReader(name, device, revision)
        if config.is_encoder_decoder or architecture.endswith(("ForCausalLM", "LMHeadModel")):
            return GenerativeReader(name, config.is_encoder_decoder, device, revision)
    raise UserError(
        f"{name} is not trained to answer questions or to write text. "
        f"Give --reader a model such as {READER} or deepset/roberta-base-squad2."
    )


def _load_frozen(kind: Any, name: str, device: torch.device, revision: str | None) -> Any:
    """Load a model for inference, in bf16 if the hardware supports it."""
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    return load_model(kind, load_config(name, revision), name, revision, dtype=dtype).to(device).eval()


class ExtractiveReader:
    """A SQuAD 2.0 style model, which points at the first token to decline. It cannot say yes or no."""

    def __init__(self, name: str, device: torch.device, revision: str | None) -> None:
        self.tokenizer = load_tokenizer(name, revision)
        self.model = _load_frozen(transformers.AutoModelForQuestionAnswering, name, device, revision)

    def read(self, prompts: Sequence[Prompt]) -> list[SpanAnswer]:
        return [SpanAnswer("", None, 0, 0) if prompt.is_yes_no else self._read(prompt) for prompt in prompts]

    def _read(self, prompt: Prompt) -> SpanAnswer:
        limit = min(512, self.tokenizer.model_max_length)
        options = {"truncation": True, "max_length": limit, "return_offsets_mapping": True}
        tokens = self.tokenizer(prompt.question, prompt.context, return_tensors="pt", **options)
        starts, ends = tokens.pop("offset_mapping")[0].T
        sentences = torch.full_like(starts, -1)
        in_context = torch.tensor([part == 1 for part in tokens.sequence_ids()])
        for number, (start, end) in enumerate(prompt.sentences):
            sentences[in_context & (ends > start) & (ends <= end)] = number
        with inference():
            output = self.model(**tokens.to(self.model.device))
        scores = (output.start_logits[0, :, None].float() + output.end_logits[0].float()).cpu()
        is_span = span_mask(sentences[None], _ANSWER_TOKENS)[0] & (sentences >= 0)
        if not is_span.any():
            return SpanAnswer("", None, 0, 0)
        spans = scores.masked_fill(~is_span, -torch.inf)
        ((first, last),) = best_spans(spans[None])
        start = max(int(starts[first]), prompt.sentences[sentences[first]][0])
        start, end = whole_words(prompt.context, start, int(ends[last]))
        total = spans.logsumexp((0, 1))
        return SpanAnswer(
            prompt.context[start:end], (start, end), float(spans.max() - total), float(total - scores[0, 0])
        )


class GenerativeReader:
    """A generative model whose decoding is constrained to a span of the context, or to yes or no.

    It may not write "unanswerable". Its probability of beginning that word gives `SpanAnswer.answerable`.
    """

    def __init__(
        self, name: str, is_encoder_decoder: bool, device: torch.device, revision: str | None
    ) -> None:
        kind = transformers.AutoModelForSeq2SeqLM if is_encoder_decoder else transformers.AutoModelForCausalLM
        self.model = _load_frozen(kind, name, device, revision)
        self.tokenizer = load_any_tokenizer(name, revision)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "right" if is_encoder_decoder else "left"
        stops = self.model.generation_config.eos_token_id or self.tokenizer.eos_token_id
        self.stop_tokens = stops if isinstance(stops, list) else [stops]
        forms = self.tokenizer([NO_ANSWER, NO_ANSWER.title()], add_special_tokens=False)["input_ids"]
        self.decline_tokens = sorted({ids[0] for ids in forms})  # the first token of each
        self.spellings = _Spellings(self.tokenizer)

    def read(self, prompts: Sequence[Prompt]) -> list[SpanAnswer]:
        tries = [_SpanTrie(prompt, self.spellings) for prompt in prompts]
        inputs = self._inputs(prompts)
        prefix_length = 1 if self.model.config.is_encoder_decoder else inputs["input_ids"].size(1)

        def allowed(row: int, written: Tensor) -> list[int]:
            next_tokens, span = tries[row].after(written[prefix_length:].tolist())
            if len(written) == prefix_length:
                next_tokens = [id for id in next_tokens if id not in self.decline_tokens]
            return next_tokens + (self.stop_tokens if span or not next_tokens else [])

        with inference():
            output = self.model.generate(
                **inputs,
                prefix_allowed_tokens_fn=allowed,
                max_new_tokens=_ANSWER_TOKENS + 1,
                do_sample=False,
                num_beams=1,
                output_logits=True,
                return_dict_in_generate=True,
                pad_token_id=self.tokenizer.pad_token_id,
            )
        steps = torch.stack(output.logits, 1).float().log_softmax(2).cpu()
        written = output.sequences[:, prefix_length:].tolist()
        return [self._reply(*parts) for parts in zip(tries, written, steps, strict=True)]

    def weigh(self, prompt: Prompt, answers: Sequence[str]) -> list[float]:
        """The log-probability of each answer. The model must be an encoder-decoder.

        They are not normalised over the answers, so all are low if the model would rather decline.
        """
        inputs = self._inputs([prompt])
        states = inputs["encoder_outputs"].last_hidden_state.expand(len(answers), -1, -1)
        tokens = self.tokenizer(list(answers), padding=True, return_tensors="pt").to(self.model.device)
        with inference():
            logits = self.model(encoder_outputs=(states,), labels=tokens["input_ids"], use_cache=False).logits
        steps = logits.float().log_softmax(2).gather(2, tokens["input_ids"][..., None])[..., 0]
        return (steps * tokens["attention_mask"]).sum(dim=1).tolist()

    def _inputs(self, prompts: Sequence[Prompt]) -> dict[str, Any]:
        texts = [prompt.text for prompt in prompts]
        if is_chat := bool(self.tokenizer.chat_template):
            chats = [
                [{"role": "user", "content": f"{text}\nReply with only the answer's words."}]
                for text in texts
            ]
            texts = self.tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
        tokens = self.tokenizer(
            texts, padding=True, add_special_tokens=not is_chat, return_tensors="pt", verbose=False
        ).to(self.model.device)
        inputs = {name: tokens[name] for name in ("input_ids", "attention_mask")}
        if self.model.config.is_encoder_decoder:  # one at a time, so that no padding is encoded
            with inference():
                encoder, rows = self.model.get_encoder(), zip(*inputs.values(), strict=True)
                states = [encoder(ids[None, mask.bool()]).last_hidden_state[0] for ids, mask in rows]
            padded = torch.nn.utils.rnn.pad_sequence(states, batch_first=True)
            inputs["encoder_outputs"] = transformers.modeling_outputs.BaseModelOutput(padded)
        return inputs

    def _reply(self, trie: "_SpanTrie", written: list[int], steps: Tensor) -> SpanAnswer:
        """Build the answer from the generated tokens, and each step's log-probabilities."""
        length = next(
            (position for position, token in enumerate(written) if token in self.stop_tokens),
            len(written) - 1,
        )
        while length and not trie.after(written[:length])[1]:  # back up to the end of a word
            length -= 1
        if not (span := trie.after(written[:length])[1]):
            return SpanAnswer("", None, 0, 0)
        is_declining = torch.zeros(steps.size(1), dtype=torch.bool).index_fill(
            0, torch.tensor(self.decline_tokens), True
        )
        answering, declining = steps[0, ~is_declining].logsumexp(0), steps[0, is_declining].logsumexp(0)
        stopping = steps[length, self.stop_tokens].logsumexp(0)
        likelihood = steps[range(length), written[:length]].sum() + stopping
        return SpanAnswer(
            trie.text[slice(*span)],
            None if trie.is_yes_no else span,
            min(0, float(likelihood - answering)),
            float(answering - declining),
        )


class _Spellings:
    """A look-up from lower-case text to the tokens that decode to it.

    It is needed because a model may generate a word with other tokens than the tokenizer would choose.
    """

    def __init__(self, tokenizer: Any) -> None:
        # A token's leading space shows only after another token.
        anchor = tokenizer("a", add_special_tokens=False)["input_ids"]
        special = set(tokenizer.all_special_ids)
        ids = [id for id in range(len(tokenizer)) if id not in special]
        texts = tokenizer.backend_tokenizer.decode_batch([[*anchor, id] for id in ids])
        self.tokens: dict[str, list[int]] = defaultdict(list)
        for id, text in zip(ids, texts, strict=True):
            self.tokens[_lower(text.lstrip()[1:])].append(id)
        self.unknown = tokenizer.unk_token_id if tokenizer.unk_token_id != tokenizer.eos_token_id else None

    def tokens_from(self, text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield (token id, end offset) for each token that matches a prefix of `text[start:end]`."""
        for stop in range(start + 1, min(end, start + _TOKEN_CHARACTERS) + 1):
            yield from ((id, stop) for id in self.tokens.get(text[start:stop], ()))
        stop = start
        while stop < end and text[stop] not in self.tokens and text[stop] != " ":
            stop += 1
        if stop > start and self.unknown is not None:  # T5 has no "ł", and no "{"
            yield self.unknown, stop


class _SpanTrie:
    """A trie of the token sequences that spell a span of the context. It is built as decoding goes."""

    def __init__(self, prompt: Prompt, spellings: _Spellings) -> None:
        self.spellings, self.is_yes_no = spellings, prompt.is_yes_no
        self.text = " ".join(YES_NO) if prompt.is_yes_no else prompt.context
        self.lower = _lower(self.text)
        words = [word.span() for word in re.finditer(r"\w+", self.text)] if prompt.is_yes_no else None
        # For each token sequence, its matches in the text: (start, end so far, end of the sentence).
        self.matches: dict[tuple[int, ...], list[tuple[int, int, int]]] = defaultdict(list)
        for first, end in words or prompt.sentences:
            for start in (word.start() for word in _WORD_START.finditer(self.text, first, end)):
                opening = " " + self.lower[start:end][:_TOKEN_CHARACTERS]
                for skipped in (0, 1):  # an answer opens with a space, or without
                    for id, stop in spellings.tokens_from(opening, skipped, len(opening)):
                        self.matches[id,].append((start, start + stop - 1, end))
        self.following: dict[tuple[int, ...], list[int]] = {(): [id for (id,) in self.matches]}

    def after(self, written: list[int]) -> tuple[list[int], Span | None]:
        """The tokens that may follow `written`, and its span so far, or None if that ends mid-word."""
        so_far = tuple(written)
        matches = self.matches.get(so_far, [])
        if so_far not in self.following:
            steps = [
                (match, *step)
                for match in matches
                for step in self.spellings.tokens_from(self.lower, *match[1:])
            ]
            for (start, _, end), id, stop in steps:
                self.matches[*so_far, id].append((start, stop, end))
            self.following[so_far] = [id for _, id, _ in steps]
        whole = (
            (start, start + len(text.rstrip(" .,;:")))
            for start, stop, _ in matches
            if has_word(text := self.text[start:stop]) and not MID_WORD.match(self.text, stop)
        )
        return self.following[so_far], next(whole, None)


def _lower(text: str) -> str:
    """Lower-case `text` without shifting offsets. "İ" is the one letter that `lower` makes longer."""
    return text.replace("İ", "I").lower()
