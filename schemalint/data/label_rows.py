from typing import Any

from schemalint.data.labels import as_label as as_label
from schemalint.data.labels import read_label as read_label
from schemalint.data.labels import read_labels


def read_partial_labels(
    table: Any, shapes: Any, columns: Any, _: Any, **how: bool
) -> list[dict[str, Any]]:
    return read_labels(table, shapes, columns, **how)[0]
