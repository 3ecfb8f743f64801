"""The distinct labels or categories met so far, and finding new values among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from streamgda.data import arrow, labels, spelling
from streamgda.data.labels import Encoded
from streamgda.data.types import Label
from streamgda.errors import InputError
from streamgda.kernels.arrays import Array, Codes, Indices


def _other_type(what: str, new: pa.DataType, held: pa.DataType) -> InputError:
    return InputError(f"{what} holds {new} values here, but {held} before. Give it one type.")


def _is_spelt_as_text(kind: pa.DataType) -> bool:
    """Whether such values become text in the name of a folder."""
    is_time = pa.types.is_temporal(kind) and not pa.types.is_duration(kind)
    return arrow.is_number(kind) or is_time or kind == pa.uuid()


def _as_written(key: Label) -> Label:
    return spelling.as_written(key) if isinstance(key, float) else key


@dataclass(frozen=True)
class Vocabulary:
    """Each label has a slot: its number in order of arrival.

    A label is known however it arrives: `True` as the folder `true`, and 0.1 at either precision.
    """

    type: pa.DataType = field(default_factory=pa.null)
    slots: dict[Label, int] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: Sequence[Label], kind: pa.DataType) -> "Vocabulary":
        return cls(kind, {key: slot for slot, key in enumerate(keys)})

    def __len__(self) -> int:
        return len(self.slots)

    def joint_type(self, new: pa.DataType, what: str) -> pa.DataType:
        """The type for these labels and others of the type `new`."""
        if not self.slots or new == self.type:
            return new
        if self._meets_text(new):
            if self.type == pa.string() and not self._spelling(new):
                raise _other_type(what, new, self.type)
            return self.type
        kind = arrow.common_type(self.type, new)
        if kind is None:
            raise _other_type(what, new, self.type)
        return pa.float64() if pa.types.is_floating(kind) else kind

    def _meets_text(self, new: pa.DataType) -> bool:
        if self.type == pa.string():
            return _is_spelt_as_text(new)
        return new == pa.string() and _is_spelt_as_text(self.type)

    @cached_property
    def _spellings(self) -> dict[pa.DataType, dict[Label, str]]:
        return {}

    def _spelling(self, kind: pa.DataType) -> dict[Label, str]:
        """The text held for each value of another type. It is empty if two spell one value."""
        if kind not in self._spellings:
            parsed = {text: spelling.parse([text], kind) for text in map(str, self.slots)}
            keys = {t: labels.keys_of(value)[0] for t, value in parsed.items() if value is not None}
            texts = {key: text for text, key in keys.items()}
            self._spellings[kind] = texts if len(texts) == len(keys) else {}
        return self._spellings[kind]

    def _converted(self, keys: Sequence[Label], kind: pa.DataType, what: str) -> Sequence[Label]:
        """From text to this type, or from another type to text."""
        if self.type == pa.string():
            spelt = self._spelling(kind)
            texts = labels.to_arrow(keys, kind).cast(pa.string()) if kind != pa.uuid() else None
            own = map(str, keys) if texts is None else texts.to_pylist()
            return [spelt.get(key, text) for key, text in zip(keys, own, strict=True)]
        parsed = spelling.parse(list(map(str, keys)), self.type)
        converted = [] if parsed is None else labels.keys_of(parsed)
        if len(set(converted)) < len(keys):
            raise _other_type(what, kind, self.type)
        return converted

    def _at_held_precision(self, keys: Sequence[Label]) -> Sequence[Label]:
        if all(map(self.slots.__contains__, keys)):
            return keys
        given = set(keys)
        twins = {_as_written(key): key for key in self.slots if key not in given}
        return [key if key in self.slots else twins.pop(_as_written(key), key) for key in keys]

    def matched(self, keys: Sequence[Label], kind: pa.DataType, what: str) -> Sequence[Label]:
        """Distinct keys of some type, as they are or would be held here."""
        if not keys or not self.slots:
            return keys
        joint = self.joint_type(kind, what)
        if kind != self.type and self._meets_text(kind):
            return self._converted(keys, kind, what)
        return self._at_held_precision(keys) if pa.types.is_floating(joint) else keys

    def extended(
        self, keys: Sequence[Label], kind: pa.DataType, what: str
    ) -> tuple["Vocabulary", Indices]:
        """A vocabulary that knows these keys too, and their slots. This one is never changed."""
        if not keys or (kind == self.type and all(map(self.slots.__contains__, keys))):
            return self, self.find(keys)
        keys = self.matched(keys, kind, what)
        joint = self.joint_type(kind, what)
        merged = list(dict.fromkeys((*self.slots, *keys)))
        if pa.types.is_floating(joint) and any(
            float(str(key)) != key for key in merged if not isinstance(key, float | bool)
        ):
            raise InputError(f"{what} mixes floats with values that no float holds. Use one type.")
        larger = Vocabulary.of(merged, joint)
        return larger, larger.find(keys)

    def find(self, keys: Sequence[Label]) -> Indices:
        """Each key's slot, or -1."""
        return np.array([self.slots.get(key, -1) for key in keys], np.int64)

    def slots_of(self, encoded: Encoded, what: str) -> Codes:
        """Each row's slot, or -1 if its label is missing or unknown."""
        slots = self.find(self.matched(encoded.keys, encoded.type, what))
        return np.append(slots, -1).astype(np.int32)[encoded.codes]

    @cached_property
    def slots_by_text(self) -> dict[str, int]:
        return {text: slot for slot, text in enumerate(self.to_text())}

    def sorted(self) -> tuple["Vocabulary", Indices]:
        """The same labels in sorted order, and their slots here."""
        keys = labels.in_order(self.slots)
        return Vocabulary.of(keys, self.type), self.find(keys)

    def to_numpy(self) -> Array:
        return labels.to_numpy(list(self.slots), self.type)

    def to_arrow(self) -> pa.Array:
        return labels.to_arrow(list(self.slots), self.type)

    def to_text(self) -> list[str]:
        return [labels.to_text(key) for key in self.to_numpy()]
