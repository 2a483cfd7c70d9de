"""The baseline for preprocessing speed: a plain loop over NLTK, gensim, spaCy, coreferee and rouge-score.

It shares the pipeline's code that defines the annotations: the reader, the sentence splitter, the fitting,
the ranking of antecedents, the terms and the hierarchy. It shares none of the pipeline's optimisations but
the cache of stems, without which stemming would take most of its time.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import spacy
from coreferee.manager import CorefereeBroker
from coreferee.rules import RulesAnalyzerFactory
from gensim.corpora import Dictionary
from gensim.models import LdaModel, TfidfModel
from gensim.similarities import MatrixSimilarity
from nltk.tokenize import NLTKWordTokenizer

from ..model.scoring.rouge import Rouge
from ..pipeline.annotate.coreference import across_nodes, stored_clusters
from ..pipeline.annotate.coreference.parsed import (
    SPACY_MODEL,
    RuleAnnotator,
    locate_chains,
    locate_names,
    locate_words,
    parse,
)
from ..pipeline.annotate.coreference.terms import join_terms
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.annotate.hierarchy import build_hierarchy
from ..pipeline.annotate.oracle import MAX_CHOSEN
from ..pipeline.annotate.similarity import NEIGHBOURS
from ..pipeline.annotate.tokens import STRAIGHT_QUOTES, is_content, split_example
from ..pipeline.annotate.vocabulary import WordCounts
from ..pipeline.example import Example, document_hash
from ..pipeline.row import Row
from ..pipeline.sharding.staging import TOPIC_SAMPLE, sample_rank
from ..pipeline.shards import NO_TOPIC, UNKNOWN
from ..pipeline.sources.raw_input import RawInput

PARSE_BATCH = 32


def plain_loop(path: str) -> Iterator[Row]:
    tokenizer = NLTKWordTokenizer()
    found = [e for _, _, e in RawInput("wikihow", path).outcomes("Plain loop") if isinstance(e, Example)]
    found.sort(key=sample_rank)  # the order in which the pipeline fits LDA
    documents = [
        split_example(e, lambda text: tokenizer.tokenize(text.translate(STRAIGHT_QUOTES))) for e in found
    ]
    training = [
        document for document, example in zip(documents, found, strict=True) if example.split == "train"
    ]
    counts = WordCounts()
    for document in training:
        counts.add(document)
    fitted = Fitted.fit(counts, training[-TOPIC_SAMPLE:], topics=10)
    models = [_topic_model(weights, fitted) for weights in fitted.lda]

    nlp = spacy.load(SPACY_MODEL)
    nlp.batch_size = PARSE_BATCH
    CorefereeBroker.set_extensions()
    annotator = RuleAnnotator(RulesAnalyzerFactory.get_rules_analyzer(nlp))
    examples = [[document.question, *document.sentences] for document in documents]
    rouge = Rouge(("rouge1", "rouge2"))

    for document, nodes, parsed in zip(documents, examples, parse(nlp, examples), strict=True):
        words = [[word for word in map(str.lower, tokens) if is_content(word)] for tokens in document.tokens]
        lda, topic_words = models[document_hash(document.sentences) % len(models)]
        bags = [topic_words.doc2bow(node) for node in words]
        chains = locate_chains(annotator.annotate(parsed)._.coref_chains, parsed, nodes)
        yield {
            "id": document.id,
            "tokens": document.tokens,
            "neighbours": _neighbours(words, fitted),
            "topics": [max(lda[bag], key=lambda topic: topic[1])[0] if bag else NO_TOPIC for bag in bags],
            "clusters": stored_clusters(across_nodes(join_terms(chains, locate_words(parsed, nodes), nodes))),
            "oracles": _oracles(document.sentences, " ".join(document.answer), rouge),
            **build_hierarchy(document, locate_names(parsed, nodes)),
        }
        parsed.user_data.clear()  # or every parse would stay in memory with its chains


def agreement(plain: list[Row], ours: list[Row]) -> dict[str, float]:
    """For each annotation, the share on which the plain loop and the pipeline agree.

    Tokens, neighbours and topics are compared by sentence, and the rest by article.
    """
    by_id = {row["id"]: row for row in ours}
    same: dict[str, list[bool]] = {}
    for theirs in plain:
        mine = by_id[theirs["id"]]
        pairs = {
            "tokens": zip(theirs["tokens"], mine["tokens"], strict=True),
            "neighbours": zip(
                theirs["neighbours"], (n[:NEIGHBOURS] for n in mine["neighbours"]), strict=True
            ),
            "topics": zip(theirs["topics"], mine["topics"], strict=True),
            "clusters": [(theirs["clusters"], mine["clusters"])],
            "entities": [(theirs["entities"], mine["entities"])],
            "oracles": [(theirs["oracles"], mine["oracles"])],
        }
        for name, values in pairs.items():
            same.setdefault(name, []).extend(a == b for a, b in values)
    return {name: sum(values) / len(values) for name, values in same.items()}


def _topic_model(weights: np.ndarray, fitted: Fitted) -> tuple[LdaModel, Dictionary]:
    lda = LdaModel(num_topics=len(weights), id2word=dict(enumerate(fitted.vocabulary.words)), random_state=0)
    lda.expElogbeta = weights
    words, is_known = Dictionary(), weights.max(axis=0) > 0
    words.token2id = {word: index for word, index in fitted.word_ids.items() if is_known[index]}
    return lda, words


def _neighbours(words: list[list[str]], fitted: Fitted) -> list[list[int]]:
    dictionary = Dictionary([list(chain.from_iterable(words))])
    tfidf = TfidfModel()
    tfidf.idfs = {
        word_id: float(fitted.idf[fitted.word_ids.get(word, UNKNOWN)])
        for word, word_id in dictionary.token2id.items()
    }
    vectors = [tfidf[dictionary.doc2bow(sentence)] for sentence in words[1:]]
    index = MatrixSimilarity(vectors, num_features=max(1, len(dictionary)), dtype=float)
    neighbours = []
    for sentence, vector in enumerate(vectors):
        cosines = index[vector].round(5)
        others = [other for other in range(len(vectors)) if other != sentence and cosines[other] > 0]
        neighbours.append(sorted(others, key=(-cosines).__getitem__)[:NEIGHBOURS])
    return neighbours


def _oracles(sentences: list[str], reference: str, rouge: Rouge) -> list[list[int]]:
    chosen: list[int] = []
    best = 0.0
    while len(chosen) < min(MAX_CHOSEN, len(sentences)):
        scores = {
            index: round(sum(rouge(reference, " ".join(sentences[i] for i in sorted([*chosen, index])))), 7)
            for index in range(len(sentences))
            if index not in chosen
        }
        pick = max(scores, key=scores.__getitem__)
        if scores[pick] <= best:
            break
        chosen.append(pick)
        best = scores[pick]
    return [chosen, *_oracles(sentences[: max(chosen)], reference, rouge)] if chosen else []
