"""A sentiment classifier. The same class runs under Ray Data's `map_batches`."""

from typing import Any

import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, AutoTokenizer


class Sentiment:
    def __init__(self, model: str) -> None:
        # CUDA_VISIBLE_DEVICES shows an instance only the GPU that it was given.
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model = AutoModelForSequenceClassification.from_pretrained(model).to(self.device).eval()

    def __call__(self, batch: dict[str, NDArray[Any]]) -> dict[str, Any]:
        tokens = self.tokenizer(batch["text"].tolist(), padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            scores, classes = self.model(**tokens.to(self.device)).logits.softmax(dim=1).max(dim=1)
        labels = [self.model.config.id2label[index] for index in classes.tolist()]
        return {**batch, "label": labels, "score": scores.cpu().numpy()}
