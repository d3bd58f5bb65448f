"""Search that ranks as tagging does."""

from collections.abc import Sequence

import numpy as np

from ...retrieval.ranking import Request, Result, matches_at
from ...retrieval.selection import Selection
from .corpus import Corpus, finite, smallest
from .evidence import batches, weigh
from .refining import unaided_rules


def rank_blended(
    documents: Selection | Corpus, queries: Sequence[str] | None, request: Request
) -> list[list[Result]]:
    """Return each query's best documents, with the scores that tagging gives them unaided.

    A result's view is "explicit" where it would be tagged as stating the query.
    """
    if queries is None:
        raise ValueError('`rank="blended"` reads the words of a query, so give text, not vectors.')
    if (request.view, request.query_view) != ("both", "explicit"):
        raise ValueError('`rank="blended"` chooses its views. Leave out `view=` and `query_view=`.')
    corpus = Corpus.of(documents)
    found: list[list[Result]] = []
    for rule in unaided_rules(corpus, queries):
        scores = finite(corpus.score([rule])[0])
        best = smallest(-scores, request.k or len(scores))
        if request.min_score is not None:
            best = best[scores[best] >= np.float32(request.min_score)]
        found.append([])
        for columns, batch in batches(corpus, best):
            evidence = weigh(corpus, batch, rule)
            views = ["explicit" if outright else "implicit" for outright in evidence.is_outright]
            own = scores[list(columns)].tolist()
            matches = matches_at(batch.passages, own, views, evidence.rows.tolist())
            found[-1] += [match.result(batch.items[match.key].document) for match in matches]
    return found
