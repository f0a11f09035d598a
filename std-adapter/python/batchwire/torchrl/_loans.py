"""Decoded tensors that stand in for views of the storage.

`buffer["obs"][3] = 0` changes a TensorStorage. Here it changes a decoded copy, whose version
counter then says that it must be stored again. In turn, a write is copied into the loans that have
its slots, so storing a loan never brings an old row back.
"""

import weakref
from dataclasses import dataclass
from typing import Any

from torch.utils.dlpack import from_dlpack, to_dlpack

from batchwire.torchrl._layout import Leaf

# Loans are filed under blocks of this many slots, so that a call passes over those far from it.
_BLOCK = 1024


@dataclass(eq=False, slots=True)
class Loan:
    slots: Any
    #: From the least of its slots to the greatest.
    span: range
    leaf: Leaf
    tensor: Any
    #: The tensor's version when it last was as stored.
    version: int

    @property
    def is_changed(self) -> bool:
        return bool(self.tensor._version != self.version)


class Loans:
    """The garbage collector may end a loan at any time, even outside the storage's lock."""

    def __init__(self) -> None:
        self._blocks: dict[int, set[Loan]] = {}
        #: Those that were changed, and that the borrower no longer has.
        self.returned: list[Loan] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def lend(self, slots: Any, span: range, leaf: Leaf, tensor: Any) -> Any:
        """`tensor` is what `slots` hold of `leaf`. Returns the borrower's tensor."""
        loan = Loan(slots, span, leaf, tensor, tensor._version)
        for block in _blocks(span):
            self._blocks.setdefault(block, set()).add(loan)
        # It shares the memory and the version counter, but through a torch storage of its own. That
        # lives as long as any view or `detach()` of it does, and so tells when the loan is over.
        lent = tensor.detach()
        lent.data = from_dlpack(to_dlpack(tensor))
        weakref.finalize(lent.untyped_storage(), self._take_back, loan)
        return lent

    def _take_back(self, loan: Loan) -> None:
        if loan.is_changed:
            self.returned.append(loan)
        else:
            self.end(loan)

    def end(self, loan: Loan) -> None:
        for block in _blocks(loan.span):
            self._blocks.get(block, set()).discard(loan)

    def near(self, span: range) -> list[Loan]:
        """Those that may have a slot in `span`."""
        wanted, found = _blocks(span), set()
        for block, loans in list(self._blocks.items()):
            if not loans:
                del self._blocks[block]
            elif block in wanted:
                found |= loans
        return [it for it in found if it.span.start < span.stop and span.start < it.span.stop]


def _blocks(span: range) -> range:
    return range(span.start // _BLOCK, -(span.stop // -_BLOCK))
