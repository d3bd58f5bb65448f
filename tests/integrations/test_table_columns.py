from datetime import datetime

import datasets
import numpy as np
import pandas as pd
import pytest

TABLE = {
    "id": ["c", "a", "b"],
    "text": ["the soup took hours", "the lamp fell apart", "the coat cost plenty"],
    "stars": [1, None, 3],
    "date": [datetime(2025, 1, 4), datetime(2025, 2, 1), None],
    "tags": [["food"], [], ["shop", "price"]],
}
METADATA = ["stars", "date", "tags"]


def shuffled_frame(dtype):
    """Its labels are not its positions, as after a filter or a sort."""
    return pd.DataFrame(TABLE, index=[2, 0, 7]).astype({"id": dtype, "text": dtype})


def dataset():
    return datasets.Dataset.from_dict(TABLE)


TABLES = {
    "object": lambda: shuffled_frame(object),
    "string": lambda: shuffled_frame("string"),
    "arrow": lambda: shuffled_frame("string[pyarrow]"),
    "category": lambda: shuffled_frame("category"),
    "dataset": dataset,
    "dataset as numpy": lambda: dataset().with_format("numpy"),
    "streamed dataset": lambda: dataset().to_iterable_dataset(),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_column_is_taken_as_its_list(kind, tiny_model, empty_index):
    table = TABLES[kind]()
    expected, found = tiny_model.encode(TABLE["text"]), tiny_model.encode(table["text"])
    np.testing.assert_array_equal(found.explicit, expected.explicit)
    np.testing.assert_array_equal(found.implicit, expected.implicit)

    if isinstance(table, pd.DataFrame):
        metadata = table[METADATA].to_dict("records")
    else:
        metadata = table.select_columns(METADATA)
    empty_index.upsert(table["id"], table["text"], metadata)
    stored = empty_index.get(table["id"])
    assert [document.id for document in stored] == TABLE["id"]
    assert [document.text for document in stored] == TABLE["text"]
    assert [document.metadata for document in stored] == [
        {"stars": 1, "date": "2025-01-04T00:00:00", "tags": ["food"]},
        {"stars": None, "date": "2025-02-01T00:00:00", "tags": []},
        {"stars": 3, "date": None, "tags": ["shop", "price"]},
    ]
    assert [hits[0].id for hits in empty_index.search(table["text"], 1)] == TABLE["id"]


@pytest.mark.parametrize("kind", ["object", "dataset", "streamed dataset"])
def test_a_whole_table_is_not_taken_for_texts(kind, tiny_model, empty_index):
    table = TABLES[kind]()
    with pytest.raises(TypeError, match="one column"):
        tiny_model.encode(table)
    with pytest.raises(TypeError, match=r"one column|texts\[0\] must be a string"):
        empty_index.upsert(table["id"], table)


@pytest.mark.parametrize("make", [pd.DataFrame, datasets.Dataset.from_dict])
def test_a_missing_text_is_named_by_its_position(make, tiny_model, empty_index):
    table = make({"id": ["a", "b"], "text": ["soup", None]})
    with pytest.raises(TypeError, match=r"texts\[1\]"):
        tiny_model.encode(table["text"])
    with pytest.raises(TypeError, match=r"texts\[1\]"):
        empty_index.upsert(table["id"], table["text"])
    assert len(empty_index) == 0
