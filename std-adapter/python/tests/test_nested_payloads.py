"""RLlib's payloads of Dict and Tuple observations, against what `pickle` makes of them."""

import base64
import pickle
from collections import OrderedDict

import lz4.frame
import numpy as np
import pytest
from batchwire import DamageError, Limits, rllib
from samples import assert_same, frames

FRAME = frames(1)[0]
OBSERVATION = {
    "camera": FRAME,
    "again": FRAME,
    "same dtype": FRAME + 1,
    "jöints": (np.float32([1, 2]), np.asfortranarray(np.eye(3, 2)), (), {}),
    "numbers": [1, -(2**40), 0.1, True, None, [], list(range(3000))],
}


def payload_of(pickled):
    return base64.b64encode(lz4.frame.compress(pickled)).decode()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_numbers_come_back_in_their_dicts_tuples_and_lists(protocol):
    for value in [OBSERVATION, {"one": 1}, [1.5], (FRAME,), 3]:
        assert_same(rllib.unpack(payload_of(pickle.dumps(value, protocol))), value)
    ordered = pickle.dumps(OrderedDict(b=np.int16(2), a=np.array(3)), protocol)
    found = rllib.unpack(payload_of(ordered))
    assert list(found.items()) == [("b", 2), ("a", 3)]
    assert (type(found["b"]), type(found["a"])) == (np.int16, np.ndarray)


def doubled(times):
    value = [FRAME]
    for _ in range(times):
        value = [value, value]
    return value


def holding_itself():
    value = {}
    value["again"] = [value]
    return value


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        ({"mission": "go left"}, TypeError, "this has a string"),
        ({1: FRAME}, TypeError, "a Python int as a key"),
        ({"k" * 300: FRAME}, TypeError, "a key of 256 bytes or more"),
        ({"\ud800": 1}, TypeError, "not valid Unicode"),
        ([2**63], TypeError, "an int of over 64 bits"),
        ({"set": {1}}, TypeError, "a set"),
        (holding_itself(), ValueError, "depth"),
        (doubled(12), ValueError, "decoded_bytes"),
        ([None] * 20_000, TypeError, "more objects than the limits allow"),
    ],
    ids=["text", "int key", "long key", "surrogates", "long int", "set", "cycle", "shared", "many"],
)
def test_what_cannot_be_read_is_refused_by_name(value, kind, message):
    with pytest.raises(kind, match=message):
        rllib.unpack(payload_of(pickle.dumps(value)), limits=Limits(decoded_bytes=1 << 20))


def test_a_pickle_that_is_cut_anywhere_is_damage():
    pickled = pickle.dumps({"a": [1, (np.ones(2), 2.0)], "b": OrderedDict(c=None)})
    for length in range(1, len(pickled)):
        with pytest.raises(DamageError):
            rllib.unpack(payload_of(pickled[:length]))
