"""Numbers the states or the actions of a log as they go by."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distributed_td.encoding import Labels, standard_label

EMPTY = -1
"""The number of a cell that holds no label."""

_WHOLE = r"(0|-?[1-9]\d{0,17})"
# Cells that `standard_label` would leave as they are, and need not be shown to it one by one.
_STANDARD = rf"^({_WHOLE}|\[{_WHOLE}(,{_WHOLE})*\]|[A-Za-z_](.*[!-~])?)$"


class Vocabulary:
    """Spellings of one value, such as `3` and `3.0`, get one number."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._cells = self._labels = pa.array([], pa.string())
        self._numbers = np.zeros(0, np.int32)  # of each of `_cells`, its place in `_labels`

    def __len__(self) -> int:
        return len(self._labels)

    def numbers(self, *columns: pa.Array) -> list[np.ndarray]:
        """The number of each cell. This takes time for every label so far, as well."""
        texts, indices = zip(*map(_as_text, columns), strict=True)
        self._cells, places = _extended(self._cells, *texts)
        if len(new := self._cells[len(self._numbers) :]):
            standard = _standard(new)
            filled = pc.not_equal(standard, "")
            self._labels, (known,) = _extended(self._labels, standard.filter(filled))
            numbers = np.full(len(new), EMPTY, np.int32)
            numbers[filled.to_numpy(zero_copy_only=False)] = known
            self._numbers = np.concatenate([self._numbers, numbers])
        found = [self._numbers.take(place) for place in places]
        return [
            numbers if index is None else numbers.take(index)
            for numbers, index in zip(found, indices, strict=True)
        ]

    def finish(self) -> tuple[Labels, np.ndarray, list[str]]:
        """The labels in order, the index there of each number, and warnings."""
        whole = pc.match_substring_regex(self._labels, r"^(0|-?[1-9]\d{0,18})$")
        if pc.all(whole).as_py():
            try:
                numbers = self._labels.cast(pa.int64()).to_numpy()
            except pa.ArrowInvalid:  # beyond int64
                pass
            else:
                order = np.argsort(numbers)
                return Labels(numbers[order]), _inverse(order), []
        # Text keeps the spelling in which it first came, unless it is a structure.
        seen, first = np.unique(self._numbers, return_index=True)
        spelled = pc.utf8_trim_whitespace(self._cells.take(first[seen != EMPTY]))
        structured = pc.match_substring_regex(self._labels, r"^[\[{]")
        shown = pc.if_else(structured, self._labels, spelled)
        order = pc.sort_indices(shown).to_numpy()
        return Labels(shown.take(order).to_pylist()), _inverse(order), self._doubts(whole, shown)

    def _doubts(self, whole: pa.Array, shown: pa.Array) -> list[str]:
        """What may surprise about labels that are text."""
        noun, labels, doubts = self._noun, self._labels, []
        padded = labels.filter(pc.match_substring_regex(labels, r"^0\d+$"))
        unpadded = pc.replace_substring_regex(padded, r"^0+(\d)", r"\1")
        twins = pc.indices_nonzero(pc.is_in(unpadded, labels))
        if len(twins):
            twin = twins[0].as_py()
            doubts.append(
                f"The {noun}s {padded[twin]} and {unpadded[twin]} were kept apart, as text. If "
                "they are one, spell them alike."
            )
        elif len(labels) / 2 <= whole.true_count < len(labels) and not len(padded):
            other = labels.filter(pc.invert(whole))[0].as_py()
            doubts.append(f"All {noun}s were read as text, since {other!r} is no whole number.")
        filled = self._numbers != EMPTY
        cells = pc.utf8_trim_whitespace(self._cells.filter(filled))
        merged_into = shown.take(self._numbers[filled])
        respelled = pc.and_(pc.not_equal(cells, merged_into), whole.take(self._numbers[filled]))
        for place in pc.indices_nonzero(respelled)[:1].to_pylist():
            doubts.append(f"The {noun}s {merged_into[place]} and {cells[place]} were taken as one.")
        return doubts


def _as_text(column: pa.Array) -> tuple[pa.Array, np.ndarray | None]:
    """The cells as text; or only the distinct ones, with the index of each cell among those."""
    if pa.types.is_string(column.type):
        return column.fill_null("") if column.null_count else column, None
    encoded = column.dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary
    if pa.types.is_floating(distinct.type):
        reals = distinct.to_numpy(zero_copy_only=False).tolist()
        distinct = pa.array([repr(real) if real == real else "" for real in reals])
    elif pa.types.is_boolean(distinct.type):
        distinct = distinct.cast(pa.int8())
    return distinct.cast(pa.string()).fill_null(""), encoded.indices.to_numpy()


def _extended(known: pa.Array, *columns: pa.Array) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct texts `known` followed by new ones, and the place there of each cell."""
    parts = [known, *columns]
    encoded = pa.concat_arrays(parts).dictionary_encode()
    ends = np.cumsum([len(part) for part in parts])
    return encoded.dictionary, np.split(encoded.indices.to_numpy(), ends[:-1])[1:]


def _standard(cells: pa.Array) -> pa.Array:
    odd = pc.invert(pc.match_substring_regex(cells, _STANDARD))
    mended = [standard_label(cell) for cell in cells.filter(odd).to_pylist()]
    return pc.replace_with_mask(cells, odd, pa.array(mended, pa.string()))


def _inverse(order: np.ndarray) -> np.ndarray:
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.arange(len(order))
    return inverse
