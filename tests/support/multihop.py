"""Invented HotpotQA questions, and a tiny untrained language model, so that no test needs a download."""

import random
import string

import torch
from transformers import BertConfig, BertModel, BertTokenizer

CITIES = ["Avon", "Brill", "Corby", "Derry", "Eccles", "Frome", "Goole", "Hythe"]
BANDS = ["Kestrel", "Linnet", "Merlin", "Osprey", "Petrel", "Raven", "Siskin", "Tern"]
SONGS = ["Amber", "Cobalt", "Ebony", "Indigo", "Ochre", "Russet", "Sienna", "Umber"]
WORDS = "what city is the band that recorded from was by it sold well has four members song a are and both"


def question(number):
    """A song names its band, and the band's article names its city. One in four asks for yes or no."""
    draw = random.Random(number)
    songs, bands, cities = (draw.sample(names, 3) for names in (SONGS, BANDS, CITIES))
    context = [
        [f"{s} (song)", [f"{s} was recorded by {b}.", " It sold well."]]
        for s, b in zip(songs, bands, strict=True)
    ]
    context += [
        [b, [f"{b} has four members.", f" It is from {c}."]] for b, c in zip(bands, cities, strict=True)
    ]
    draw.shuffle(context)
    record = {"_id": f"q{number}", "context": context}
    if number % 4 == 3:
        facts = [[bands[0], 0], [bands[1], 0]]
        asked = f"Are {bands[0]} and {bands[1]} both a band?"
        return record | {"question": asked, "answer": "yes", "type": "comparison", "supporting_facts": facts}
    facts = [[f"{songs[0]} (song)", 0], [bands[0], 1]]
    asked = f"What city is the band that recorded {songs[0]} from?"
    return record | {"question": asked, "answer": cities[0], "type": "bridge", "supporting_facts": facts}


def musique_question(number, hops=2, answerable=True):
    """A song names its band, and the band its city. Each further hop is a song that it was from."""
    draw = random.Random(number)
    songs, bands, cities = (draw.sample(names, len(names)) for names in (SONGS, BANDS, CITIES))
    paragraphs = []
    for first, band, city in zip((0, 4), bands, cities, strict=False):  # the second chain is a distractor
        names = songs[first : first + hops - 1]
        for title, following in zip(names, [*names[1:], band], strict=True):
            paragraphs.append(
                (
                    title,
                    f"It sold well. It was {'by' if following == band else 'from'} {following}.",
                    following,
                    not first,
                )
            )
        if answerable:
            paragraphs.append((band, f"It has four members. It is from {city}.", city, not first))
    draw.shuffle(paragraphs)
    return {
        "id": f"{hops}hop__{number}",
        "question": f"What city is the band that recorded {songs[0]} from?",
        "paragraphs": [
            {"idx": index, "title": title, "paragraph_text": text, "is_supporting": is_supporting}
            for index, (title, text, _, is_supporting) in enumerate(paragraphs)
        ],
        "question_decomposition": [
            {"answer": answer, "paragraph_support_idx": index}
            for index, (*_, answer, is_supporting) in enumerate(paragraphs)
            if is_supporting
        ],
        "answer": cities[0],
        "answer_aliases": [f"{cities[0]} City"],
        "answerable": answerable,
    }


def save_language_model(folder, seed=0):
    characters = [*string.ascii_lowercase, *string.digits]
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *".,:?()",
        *characters,
        *(f"##{c}" for c in characters),
    ]
    words += [word.lower() for word in (*CITIES, *BANDS, *SONGS, *WORDS.split()) if len(word) > 1]
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    return str(folder)
