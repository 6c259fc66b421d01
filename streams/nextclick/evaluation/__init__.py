"""Predict, then learn, over a log: how well each strategy predicts what visitors did next."""

from nextclick.evaluation.compare import evaluate, score_lists
from nextclick.evaluation.results import Evaluation

__all__ = ["Evaluation", "evaluate", "score_lists"]
