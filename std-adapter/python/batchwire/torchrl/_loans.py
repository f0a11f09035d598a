"""Decoded tensors that stand in for views of the storage, and are watched for changes in place.

`buffer["obs"][3] = 0` changes a TensorStorage. Here it changes a decoded copy, whose version
counter then says that it must be stored again.
"""

import itertools
import weakref
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from batchwire.torchrl._layout import Leaf

# Every read and write goes through the loans, so only this many of the latest are watched.
_MAX_LOANS = 256


@dataclass(slots=True)
class Loan:
    slots: Any
    leaf: Leaf
    tensor: Any
    #: The tensor's version when it last was as stored.
    version: int
    #: The borrower's tensor, which shares its memory and its version counter.
    lent: "weakref.ref[Any]"

    def spans(self, first: int, last: int) -> bool:
        """Whether it may have any slot from `first` to `last`."""
        slots = self.slots
        start: int = slots.storage_offset()
        reach: int = sum((n - 1) * it for n, it in zip(slots.shape, slots.stride(), strict=True))
        return start <= last and first <= start + reach


class Loans:
    def __init__(self) -> None:
        # The garbage collector removes items at any time, so every loop goes over a copy.
        self._loans: dict[int, Loan] = {}
        self._numbers = itertools.count()

    def lend(self, slots: Any, leaf: Leaf, tensor: Any) -> Any:
        """`slots` is a view of the slots' numbers, and `tensor` is what they hold of `leaf`."""
        loans, number, lent = self._loans, next(self._numbers), tensor.detach()

        def returned(_: object) -> None:
            if (loan := loans.get(number)) and loan.tensor._version == loan.version:
                loans.pop(number, None)

        loans[number] = Loan(slots, leaf, tensor, tensor._version, weakref.ref(lent, returned))
        for old in list(loans)[:-_MAX_LOANS]:
            loans.pop(old, None)
        return lent

    def take_changed(self) -> list[Loan]:
        """The loans that have changed since the last call, which the caller must store."""
        changed = []
        for number, loan in self._loans.copy().items():
            if loan.tensor._version != loan.version:
                loan.version = loan.tensor._version
                changed.append(loan)
                if loan.lent() is None:
                    self._loans.pop(number, None)
        return changed

    def outdate(self, first: int, last: int, leaves: Container[Leaf], but: Loan | None) -> None:
        """Forgets the loans that a write has overtaken. Storing one would bring old rows back."""
        for number, loan in self._loans.copy().items():
            if loan is not but and loan.leaf in leaves and loan.spans(first, last):
                self._loans.pop(number, None)
