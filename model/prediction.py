"""The form of an answer, the same for every model and baseline."""

from typing import Any

Prediction = dict[str, Any]


def extracted(row: dict[str, Any], scores: dict[int, float]) -> Prediction:
    """An answer made of the scored sentences, as written and in the document's order."""
    evidence = []
    for index, score in sorted(scores.items()):
        paragraph = row["paragraphs"][index]
        evidence.append(
            {
                "title": row["titles"][paragraph],
                "paragraph": paragraph,
                "sentence": index - row["paragraphs"].index(paragraph),
                "text": row["sentences"][index],
                "score": round(score, 4),
            }
        )
    answer = "\n".join(sentence["text"] for sentence in evidence)
    return {"id": row["id"], "question": row["question"], "answer": answer, "evidence": evidence}
