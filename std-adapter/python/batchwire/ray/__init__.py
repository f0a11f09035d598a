"""Packets in Ray's object store, and one replay buffer over many nodes."""
