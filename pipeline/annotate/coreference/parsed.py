"""Coreference by spaCy and coreferee. Every use of coreferee's internals is in this file."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import spacy
from coreferee.annotation import Annotator
from coreferee.lang.en.language_specific_rules import LanguageSpecificRulesAnalyzer
from coreferee.manager import CorefereeBroker, CorefereeManager
from coreferee.rules import RulesAnalyzerFactory
from spacy.language import Language
from spacy.tokens import Doc, Span
from thinc.api import use_ops

from . import SPACY_MODEL, Clusters, Mention, Nodes, Resolved, across_nodes
from .plain_doc import PlainDoc, PlainToken
from .quick_spacy import REPLACED, Entities, Morphology
from .terms import Word, join_terms

_SUBJECTS = ("nsubj", "nsubjpass")
_NUMBERS = ("DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL")
_WINDOW, _OVERLAP = 128, 8  # sentences; coreferee looks back at most five
# coreferee's rules are at least quadratic in a sentence's length, so a very long one is cut into pieces.
_SENTENCE_TOKENS, _PIECE_TOKENS = 120, 25
_CHAIN_ENDS = 16  # how many mentions at each end of a long chain a new mention is checked against
_PARSED_TOGETHER = 4  # documents; a larger batch does not fit in a core's cache

Tokens = tuple[int, ...]  # the token indexes of a mention


class ParsedResolver:
    """The `Resolver` for `--coreference rules` and `neural`."""

    def __init__(self, *, neural: bool) -> None:
        with use_ops("numpy", use_blis=False):  # numpy's BLAS is faster than BLIS
            self.nlp = spacy.load(SPACY_MODEL)
        self.morphology, self.entities = Morphology(self.nlp), Entities(self.nlp)
        self.neural = neural
        if neural:
            # Not `nlp.add_pipe("coreferee")`: that component prints a failure and carries on.
            CorefereeBroker.set_extensions()
            self.annotator = CorefereeManager.get_annotator(self.nlp)
        else:
            self.annotator = _QuickAnnotator(_QuickRules(self.nlp))

    def __call__(self, examples: list[Nodes], with_terms: bool = True) -> list[Resolved]:
        resolved = []
        for nodes, doc in zip(examples, self.parse(examples), strict=True):
            chains = self._chains(doc, nodes)
            clusters = join_terms(chains, locate_words(doc, nodes), nodes) if with_terms else chains
            resolved.append(Resolved(across_nodes(clusters), locate_names(doc, nodes)))
        return resolved

    def parse(self, examples: list[Nodes]) -> Iterator[Doc]:
        for doc in parse(self.nlp, examples, disable=REPLACED, batch_size=_PARSED_TOGETHER):
            self.morphology(doc)
            self.entities(doc)
            yield doc

    def _chains(self, doc: Doc, nodes: Nodes) -> Clusters:
        """coreferee's chains for a document.

        coreferee checks each mention against its whole chain, which takes quadratic time. So it runs on
        overlapping windows of sentences, and chains that share a mention in the overlap are merged.
        """
        sentences = list(doc.sents)
        chains: list[list[Tokens]] = []
        chain_of: dict[Tokens, list[Tokens]] = {}  # for the mentions of the latest window
        for first in range(0, max(1, len(sentences) - _OVERLAP), _WINDOW - _OVERLAP):
            window = doc[sentences[first].start : sentences[: first + _WINDOW][-1].end]
            part = doc if len(window) == len(doc) else window.as_doc()
            earlier, chain_of = chain_of, {}
            for chain in self.annotator.annotate(part if self.neural else PlainDoc(part))._.coref_chains:
                mentions = [tuple(window.start + i for i in mention.token_indexes) for mention in chain]
                joined = next((earlier[mention] for mention in mentions if mention in earlier), [])
                if not joined:  # a new chain
                    chains.append(joined)
                joined += mentions
                chain_of |= dict.fromkeys(mentions, joined)
        return _locate_tokens(chains, doc, nodes)


def parse(nlp: Language, examples: list[Nodes], **options: Any) -> Iterable[Doc]:
    """Parses each question with its document as one `Doc`.

    spaCy is made to keep our sentence boundaries, but very long sentences are cut into pieces.
    """
    docs = [nlp.make_doc(" ".join(nodes)) for nodes in examples]
    for nodes, doc in zip(examples, docs, strict=True):
        starts = set(_node_starts(nodes))
        first_tokens = [token.i for token in doc if token.idx in starts]
        flags = np.full(len(doc), -1)  # 1 where a sentence starts
        for first, end in pairwise([*first_tokens, len(doc)]):
            if end - first > _SENTENCE_TOKENS:
                flags[first:end:_PIECE_TOKENS] = 1
            else:
                flags[first] = 1
        # One assignment per token would take quadratic time: each checks the whole document.
        doc.from_array("SENT_START", flags.astype(np.uint64))  # type: ignore[arg-type]
    return nlp.pipe(docs, **options)


def locate_chains(chains: Any, doc: Doc, nodes: Nodes) -> Clusters:
    """Converts coreferee's chains from token indexes to nodes and character offsets."""
    return _locate_tokens([[mention.token_indexes for mention in chain] for chain in chains], doc, nodes)


def _locate_tokens(chains: list[list[Tokens]], doc: Doc, nodes: Nodes) -> Clusters:
    starts = _node_starts(nodes)
    return [[_locate(doc[i : i + 1], starts) for mention in chain for i in mention] for chain in chains]


def locate_words(doc: Doc, nodes: Nodes) -> list[Word]:
    starts, words = _node_starts(nodes), []
    for token in doc:
        node, text = bisect_right(starts, token.idx) - 1, token.text
        start = token.idx - starts[node]
        is_noun = token.pos_ in ("NOUN", "PROPN") and token.ent_type_ not in _NUMBERS
        words.append(Word(Mention(node, start, start + len(text)), text, token.lemma_, is_noun))
    return words


def locate_names(doc: Doc, nodes: Nodes) -> list[Mention]:
    starts = _node_starts(nodes)
    return [_locate(entity, starts) for entity in doc.ents if entity.label_ not in _NUMBERS]


def _locate(span: Span, starts: list[int]) -> Mention:
    node = bisect_right(starts, span.start_char) - 1
    return Mention(node, span.start_char - starts[node], span.end_char - starts[node])


def _node_starts(nodes: Nodes) -> list[int]:
    """Each node's character offset in the nodes' text joined by spaces."""
    return list(accumulate((len(text) + 1 for text in nodes[:-1]), initial=0))


class RuleAnnotator(Annotator):
    """coreferee's chain builder, with a fixed ranking of antecedents in place of its neural network."""

    def __init__(self, rules: LanguageSpecificRulesAnalyzer) -> None:
        self.rules_analyzer = rules
        self.tendencies_analyzer = self
        self.thinc_ensemble = None

    def get_compatibility(self, token: PlainToken, mention_set: set[Any]) -> int:
        """As coreferee's, but checks only the first and the latest mentions of a long chain."""
        if len(mention_set) > 2 * _CHAIN_ENDS:
            ordered = sorted(mention_set, key=attrgetter("root_index"))
            return super().get_compatibility(token, ordered[:_CHAIN_ENDS] + ordered[-_CHAIN_ENDS:])
        return super().get_compatibility(token, mention_set)

    def score(self, doc: PlainDoc, _network: None) -> None:
        """Sorts each pronoun's candidate antecedents. coreferee calls this where it would run its network."""
        for pronoun in doc:
            getattr(pronoun._.coref_chains, "temp_potential_referreds", []).sort(key=partial(_rank, pronoun))


def _rank(pronoun: PlainToken, candidate: Any) -> tuple[bool, int, bool, int]:
    """A sort key: certain candidates first, then nearer sentences, then subjects, then nearer words."""
    head = pronoun.doc[candidate.root_index]
    sentences_back = pronoun._.coref_chains.temp_sent_index - head._.coref_chains.temp_sent_index
    return candidate.temp_is_uncertain, sentences_back, head.dep_ not in _SUBJECTS, abs(pronoun.i - head.i)


class _QuickAnnotator(RuleAnnotator):
    """`RuleAnnotator` with shortcuts that do not change its results."""

    def annotate(self, doc: PlainDoc) -> PlainDoc:
        self.rules_analyzer.initialize(doc)
        # The flag skips clearing coreferee's temporary attributes, which is needless on a throwaway copy.
        return super().annotate(doc, used_in_training=True)

    def temp_annotate_any_coreferring_noun_link(self, token: PlainToken, *state: Any) -> None:
        """Skips nouns that cannot refer back: only a name, a definite noun or a noun in a list can."""
        notes = token._.coref_chains
        if notes.temp_potentially_referring and (
            token.pos_ == "PROPN"
            or notes.temp_governing_sibling is not None
            or self.rules_analyzer.is_potentially_definite(token)
        ):
            super().temp_annotate_any_coreferring_noun_link(token, *state)


class _QuickRules(LanguageSpecificRulesAnalyzer):
    """coreferee's English rules, giving the same answers without repeating work."""

    def __init__(self, nlp: Language) -> None:
        for name, value in vars(RulesAnalyzerFactory.get_rules_analyzer(nlp)).items():
            setattr(self, name, frozenset(value) if isinstance(value, list) else value)

    def get_dependent_siblings(self, token: PlainToken) -> list[PlainToken]:
        if token.children:
            return super().get_dependent_siblings(token)
        return []

    def is_independent_noun(self, token: PlainToken) -> bool:
        if not hasattr(token._, "is_noun"):
            token._.is_noun = super().is_independent_noun(token)
        return token._.is_noun

    def is_potential_anaphor(self, token: PlainToken) -> bool:
        if not hasattr(token._, "is_anaphor"):
            token._.is_anaphor = super().is_potential_anaphor(token)
        return token._.is_anaphor

    def get_propn_subtree(self, token: PlainToken) -> list[PlainToken]:
        if not hasattr(token._, "name"):
            token._.name = super().get_propn_subtree(token)
        return token._.name

    def is_potential_coreferring_noun_pair(self, referred: PlainToken, referring: PlainToken) -> bool:
        # A quick check first: coreferee accepts a pair only if it has a name, or the same noun twice.
        is_possible = referred.pos_ == "PROPN" or referred.lemma_ == referring.lemma_
        return is_possible and super().is_potential_coreferring_noun_pair(referred, referring)
