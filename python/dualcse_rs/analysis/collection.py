"""`dc.open`: one way to search and tag a file, an index, a data frame or a list of strings."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.checks import as_count, check_choice
from ..arrays.embeddings import FORMER_MODELS, DualEmbeddings, former_model_hint
from ..arrays.search import QueryView, View
from ..files.document import Document, check_text
from ..files.document_file import DocumentFile, ReadOptions, open_documents
from ..files.labels import FilePath, read_labels
from ..model import Model, load
from ..model.loading import BUNDLED
from ..retrieval.filters import Contains, Where, parse_filter
from ..retrieval.ranking import Rank, Request, Result
from ..retrieval.selection import Selection
from ..storage.database import FILE_NAME
from ..storage.store import Store, as_folder
from . import building, searching
from .arguments import as_ids, as_list
from .building import Progress
from .display import counted
from .index import Index
from .scoring import Scores, by_each_view, score_labels
from .searching import Destination, Results, ResultsByQuery
from .spool import Spool

if TYPE_CHECKING:
    from .tags import Tags
    from .tags.judging import JudgeLike
    from .themes import Themes

ModelLike = Model | FilePath | None


def open(
    source: Any,
    *,
    model: ModelLike = None,
    progress: Progress | None = None,
    stream: bool = False,
    **options: Any,
) -> "Collection":
    """Open a file, a folder, an index, a data frame or a list of strings.

    `options` say how to read it, such as `text_column=` and `id_column=`. What is not an index is
    encoded when first needed, and once for as long as it is open. With `stream`, no vectors are
    kept, and each call encodes again. `progress(n)` is told of each further `n` documents encoded.
    """
    known = [option.name for option in fields(ReadOptions)]
    if unknown := options.keys() - known:
        raise TypeError(f"There is no option `{min(unknown)}=`. Choose from: {', '.join(known)}.")
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    return Collection(source, model, ReadOptions(**given), progress, stream)


class Collection:
    """Documents to search, tag and count. Get one from `dc.open`. Threads may share it."""

    def __init__(
        self,
        source: Any,
        model: ModelLike,
        options: ReadOptions,
        progress: Progress | None,
        stream: bool,
    ) -> None:
        self.progress, self._options = progress, options
        self._file: DocumentFile | None = None
        self._source: Store | Spool
        if isinstance(source, str | os.PathLike):
            source = os.path.expanduser(source)  # noqa: PTH111 (a Path would drop the "./" of "./-")
        with ExitStack() as stack:
            if isinstance(source, Index):
                self._source = source._store
            elif isinstance(source, str) and Path(source, FILE_NAME).is_file():
                # Unlike Index.open, this needs neither vectors nor model to give up the texts.
                self._source = stack.enter_context(closing(Store(as_folder(source))))
            else:
                self._file = file = stack.enter_context(open_documents(source, options))
                spool = Spool(file, lambda: as_model(model), self._advance, streams=stream)
                self._source = stack.enter_context(closing(spool))
                _warn_of_skipped(file)
            if self._file is None:
                if options != ReadOptions():
                    raise ValueError(
                        f"{self.name} is an index, so the options for reading a file do not apply."
                    )
                check_model(self.name, self._source.fingerprint, model)
            self._resources = stack.pop_all()

    def close(self) -> None:
        """Release the source, and drop what was encoded."""
        self._resources.close()

    def __enter__(self) -> "Collection":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Collection({self.name!r})"

    def __str__(self) -> str:
        """Say what was read."""
        file, texts = self._file, f"{self.name}: {counted(len(self), 'text')}"
        if file is None:
            return f"{texts}."
        ids = "" if file.id_column is None else f", ids from {file.id_column!r}"
        encoding = "" if file.encoding in (None, "utf-8") else f", read as {file.encoding}"
        return f"{texts} from {' and '.join(map(repr, file.text_columns))}{ids}{encoding}."

    def __len__(self) -> int:
        return self.count() if self._file is None else len(self._file)

    def __iter__(self) -> Iterator[Document]:
        """Yield the documents in the source's order, without encoding them."""
        return iter(self._source if isinstance(self._source, Store) else self._file or ())

    @property
    def name(self) -> str:
        """What the source is called in messages."""
        return self._source.name

    @property
    def is_index(self) -> bool:
        """Whether the source is an index, so that nothing needs encoding."""
        return self._file is None

    @property
    def has_ids(self) -> bool:
        """Whether the documents bring ids of their own, rather than being numbered."""
        return self._file is None or self._file.id_column is not None

    @property
    def model(self) -> Model:
        """The model that encodes the texts. An index has its own."""
        return self._source.model

    @property
    def fields(self) -> list[str]:
        """The names of the metadata's fields."""
        return self._source.fields()

    def field_kinds(self) -> dict[str, list[str]]:
        """Return the kinds of value in each field: number, date, boolean, text or other."""
        with self._source.table() as table:
            return table.fields.kinds()

    def count(self, *, where: Where | None = None, contains: Contains | None = None) -> int:
        """Count the documents that pass a filter. Nothing is encoded."""
        if parse_filter(where, contains):
            return len(self._select(where, contains))
        if self._file is not None:
            return len(self._file)
        with self._source.table() as table:
            return len(table)

    def get(self, ids: Sequence[str]) -> list[Document | None]:
        """Return the document with each id, or None for an unknown one."""
        with self._source.table() as table:
            return table.get(as_list(ids, "ids"))

    @overload
    def search(self, query: str, k: int | None = ..., **options: Any) -> Results: ...
    @overload
    def search(
        self, query: Sequence[str], k: int | None = ..., **options: Any
    ) -> ResultsByQuery: ...
    @overload
    def search(
        self, query: DualEmbeddings | ArrayLike, k: int | None = ..., **options: Any
    ) -> Any: ...
    def search(  # type: ignore[misc]
        self,
        query: Sequence[str] | DualEmbeddings | ArrayLike,
        k: int | None = 10,
        *,
        view: View = "both",
        query_view: QueryView = "explicit",
        where: Where | None = None,
        contains: Contains | None = None,
        min_score: float | None = None,
        unique: bool = False,
        rank: Rank = "cosine",
        report: Destination = None,
    ) -> Any:
        """Search as `Index.search` does. `report` names an HTML file to write as well."""
        request = Request(k, view, query_view, min_score, unique, rank)
        return searching.search(self._source, query, request, parse_filter(where, contains), report)

    def explain(
        self, query: str, ids: Sequence[str], *, query_view: QueryView = "explicit"
    ) -> list[tuple[Result, Result] | None]:
        """Return each document's best match by what it says, and by what it means.

        An unknown id gives None.
        """
        check_choice(query_view, "query_view", get_args(QueryView))
        listed = as_ids(ids)
        queries = searching.as_queries(check_text(query, "The query"), self._source).vectors
        with self._source.select(parse_filter()) as selection:
            with self._source.table() as table:
                found = table.by_ids(listed)
            keys = np.unique([stored.key for stored in found.values()]).astype(np.int64)
            source = self._source
            parts = source.parts(keys) if isinstance(source, Spool) else selection.all_parts()
            pairs = by_each_view(parts, keys, getattr(queries, query_view))
        results = {
            name: (pairs[key][0].result(document), pairs[key][1].result(document))
            for name, (key, _, document) in found.items()
        }
        return list(map(results.get, listed))

    def most_implicit(
        self,
        k: int | None = 10,
        *,
        where: Where | None = None,
        contains: Contains | None = None,
        report: Destination = None,
    ) -> Results:
        """Return the `k` documents whose meaning lies furthest from their words, or all."""
        k = None if k is None else as_count(k, "k", least=1)
        return searching.most_implicit(self._source, k, parse_filter(where, contains), report)

    def tag(
        self,
        statements: str | Sequence[str] = (),
        *,
        labels: FilePath | Sequence[FilePath] | None = None,
        judge: "JudgeLike" = False,
        taught: FilePath | None = None,
        where: Where | None = None,
        contains: Contains | None = None,
        progress: Progress | None = None,
    ) -> "Tags":
        """Find the documents that say or mean each statement, ready to be taught and counted.

        `labels` is a file that holds earlier labels and takes new ones. `judge` has a large model
        label some texts: True downloads the default, or name another. `progress(n)` is told of its
        answers. `taught` is a file from `Tags.save_taught`, which brings its own statements.
        """
        from .tags import tag

        listed = as_statements(statements, is_optional=taught is not None)
        reading = {"text_column": self._options.text_column, "encoding": self._options.encoding}
        selection = self._settled(where, contains)
        return tag(
            selection,
            listed,
            labels=labels,
            judge=judge,
            taught=taught,
            progress=progress,
            **reading,
        )

    def themes(
        self,
        limit: int = 30,
        *,
        without: "Tags | str | Sequence[str] | None" = None,
        where: Where | None = None,
        contains: Contains | None = None,
    ) -> "Themes":
        """Find at most `limit` things that the texts mean, largest first, each with a plain name.

        `without` leaves out the documents that some tags or statements already cover.
        """
        from .themes import themes

        return themes(self._settled(where, contains), limit, without=without)

    def score(
        self,
        statements: str | Sequence[str],
        *,
        threshold: float | Sequence[float] | None = None,
        labels: str | os.PathLike[str] | None = None,
        k: int = 10,
        where: Where | None = None,
        contains: Contains | None = None,
    ) -> Scores:
        """Compare each document's plain cosine with each statement against a threshold.

        `threshold` is one for all or one each. Without it, a file of `labels` tunes them, or else
        the model's own applies. The tallies keep the `k` best documents of each tag.
        """
        listed, selection = as_statements(statements), self._select(where, contains)
        given = [] if threshold is None else np.atleast_1d(threshold).tolist()
        labelled = score_labels(labels, self._options, selection, listed) if labels else None
        return Scores(selection, listed, given, labelled, as_count(k, "k", least=1))

    def embed(self, path: str | os.PathLike[str]) -> Path:
        """Write both views of each whole text, for `DualEmbeddings.load`.

        The rows' ids go into a JSON file beside it, whose path is returned.
        """
        return building.embed(self, len(self), self.model, path, self._advance)

    def _select(self, where: Where | None = None, contains: Contains | None = None) -> Selection:
        with self._source.select(parse_filter(where, contains)) as selection:
            return selection

    def _settled(self, where: Where | None, contains: Contains | None) -> Selection:
        """Return a selection whose ids no later write can change."""
        with self._source.select(parse_filter(where, contains)) as selection:
            selection.ids()
            return selection

    def _lasting(self, store: Store | None = None) -> Iterator[Document]:
        """Yield the documents as an index takes them. Ids that would not last are refused."""
        if self._file is None:
            return iter(self)
        return building.fitted(self._file, store) if store else self._file.with_lasting_ids()

    @property
    def _aliases(self) -> dict[str, str]:
        return {} if self._file is None else dict(self._file.aliases)

    def _advance(self, documents: int) -> None:
        if self.progress:
            self.progress(documents)


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load(model)


def check_model(name: str, fingerprint: str, model: ModelLike) -> None:
    """Refuse a named model that is not an index's own."""
    if model == BUNDLED and fingerprint in FORMER_MODELS:
        return  # That was its model's name when the index was built.
    if model is not None and (named := as_model(model)).fingerprint != fingerprint:
        raise ValueError(
            f"{name} was built with another model than {named.name}. Leave out `model=`, or "
            "embed its texts again, by giving it as the source of a new index."
            f"{former_model_hint(fingerprint)}"
        )


def as_statements(statements: str | Sequence[str], *, is_optional: bool = False) -> list[str]:
    """Return distinct statements as a list. One string is one statement."""
    listed = [check_text(text, "A statement") for text in as_list(statements, "statements")]
    if not listed and not is_optional:
        raise ValueError('Give at least one statement, such as "The service was slow".')
    for statement, count in Counter(listed).items():
        if count > 1:
            raise ValueError(f"The statement {statement!r} is given twice. Keep one.")
    return listed


def labelled_statements(path: FilePath) -> list[str]:
    """Return the statements that a file has labels for."""
    return list(dict.fromkeys(label.statement for label in read_labels(path, with_models=True)))


def _warn_of_skipped(file: DocumentFile) -> None:
    if file.first_skipped:
        place = file.first_skipped.removeprefix(f"{file.name}, ")
        skipped = counted(file.skipped, "row")
        warnings.warn(f"Skipped {skipped} without text (the first: {place}).", stacklevel=4)
