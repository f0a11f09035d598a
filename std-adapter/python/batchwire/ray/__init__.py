"""Packets in Ray's object store, and one replay buffer over many nodes."""

from batchwire.ray._objects import get, get_and_free, get_concat, put
from batchwire.ray._replay import ReplayBuffer, Status

__all__ = ["ReplayBuffer", "Status", "get", "get_and_free", "get_concat", "put"]
