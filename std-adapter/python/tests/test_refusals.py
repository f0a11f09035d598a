"""Bad values, damaged packets and limits."""

import functools
import io
import pickle
import sys

import batchwire
import numpy as np
import pytest
from batchwire import DamageError, Limits, load, pack, rllib, set_num_threads, unpack, unpack_concat
from samples import Foreign, assert_same, frames


@pytest.mark.parametrize(
    "dtype", ["c8", "O", "U3", "S3", "V4", "i4,f4", "longdouble", "M8[Y]", "m8[5s]", "m8[ps]"]
)
def test_an_unsupported_dtype_is_a_type_error_that_names_the_field(dtype):
    with pytest.raises(TypeError, match='^field "obs/1": the dtype .* is not supported'):
        pack({"obs": (np.zeros(2), np.zeros(2, dtype))})


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        ("text", TypeError, "not str"),
        ([1, 2], TypeError, "a dict or a tuple, not list"),
        (1j, TypeError, "not complex"),
        ({1: 2}, TypeError, "expected str keys, not int"),
        ({"\ud800": 2}, ValueError, "is not Unicode"),
        (2**64, ValueError, "does not fit in 64 bits"),
        (np.ma.array([1, 2], mask=[0, 1]), TypeError, "would lose its mask"),
        (Foreign(np.zeros(2), device=4), TypeError, "not in the CPU's memory"),
    ],
)
def test_what_cannot_be_packed_is_refused_by_name(value, kind, message):
    with pytest.raises(kind, match=f'^field "info": .*{message}'):
        pack({"fine": 1, "info": value})


def test_a_value_that_holds_itself_or_fans_out_is_refused_at_once():
    cycle, wide = {}, ()
    cycle["again"] = cycle
    for _ in range(30):
        wide = (wide,) * 4
    for limits in [None, Limits(depth=sys.maxsize)]:
        with pytest.raises(ValueError, match="levels of nesting"):
            pack(cycle, limits=limits)
    with pytest.raises(ValueError, match="1025 fields are over the limit of 1024"):
        pack(wide)


def test_every_flipped_byte_and_every_cut_is_damage():
    packet = pack({"x": np.arange(300) // 7, "n": 1})
    out = {"x": np.zeros(300, "i8"), "n": np.zeros(1, "i8")}
    for at in range(len(packet)):
        flipped = bytearray(packet)
        flipped[at] ^= 0x10
        for bad in [flipped, packet[:at]]:
            with pytest.raises(DamageError):
                unpack(bad)
            with pytest.raises(DamageError, match="^input 0: "):
                unpack_concat([bad], out=out)


def test_damage_is_a_value_error_that_can_cross_processes():
    with pytest.raises(ValueError, match="not a packet") as caught:
        unpack(b"no packet at all, but long enough to be the header of one")
    assert type(pickle.loads(pickle.dumps(caught.value))) is DamageError


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: unpack("text"), TypeError, "expected bytes, not str"),
        (lambda: unpack(pack(1) * 2), ValueError, "more bytes follow the packet"),
        (lambda: unpack_concat(pack(1)), TypeError, "such as a list, not bytes"),
        (lambda: unpack_concat([pack(1), None]), TypeError, "input 1: expected bytes"),
        (lambda: pack(1, filter="zip"), ValueError, "auto, none, delta, sensor"),
        (lambda: pack({"a": 1}, filter={"b": "none"}), ValueError, '"b": .* no such field'),
        (lambda: set_num_threads(-1), ValueError, "threads: -1 is negative"),
        (lambda: Limits(rows=1), TypeError, 'no limit is called "rows"'),
    ],
)
def test_a_bad_argument_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_limits_can_be_lowered_and_raised():
    array, deep = frames(2), np.zeros((1,) * 9)
    assert_same(unpack(pack(array), limits=Limits(decoded_bytes=array.nbytes)), array)
    with pytest.raises(ValueError, match=f"over the limit of {array.nbytes - 1}"):
        unpack(pack(array), limits=Limits(decoded_bytes=array.nbytes - 1))
    with pytest.raises(ValueError, match=r"9 dimensions \(rank\) are over the limit of 8"):
        pack(deep)
    limits = pickle.loads(pickle.dumps(Limits(rank=9)))
    assert_same(unpack(pack(deep, limits=limits), limits=limits), deep)


def test_each_limit_can_be_read_back():
    names = "decoded_bytes packet_bytes schema_bytes fields rank depth sources held_bytes".split()
    limits = Limits(**{name: at for at, name in enumerate(names)})
    assert [getattr(limits, name) for name in names] == list(range(8))
    assert (Limits().decoded_bytes, Limits().fields) == (1 << 30, 1024)
    assert (Limits(rank=99).rank, Limits(depth=999).depth) == (32, 128)


@pytest.mark.parametrize(
    ("name", "least", "value"),
    [
        ("decoded_bytes", 9, np.zeros(9, "u1")),
        ("fields", 1025, dict.fromkeys(map(str, range(1025)), 1)),
        ("rank", 9, np.zeros((1,) * 9)),
        ("depth", 33, functools.reduce(lambda inner, _: (inner,), range(33), 1)),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_refusal_names_the_limit_that_lets_the_value_through(name, least, value):
    under, enough = Limits(**{name: least - 1}), Limits(**{name: least})
    packet, remedy = pack(value, limits=enough), rf"limits=Limits\({name}="
    calls = [
        lambda limits: unpack(pack(value, limits=limits), limits=enough),
        lambda limits: unpack(packet, limits=limits),
        lambda limits: load(io.BytesIO(packet), limits=limits),
    ]
    if isinstance(value, np.ndarray):
        calls.append(
            lambda limits: rllib.unpack(
                rllib.pack(value, rllib_form=True, limits=limits), limits=enough
            )
        )
    for call in calls:
        with pytest.raises(ValueError, match=remedy) as caught:
            call(under)
        assert not isinstance(caught.value, DamageError)
        assert_same(call(enough), value)
    with pytest.warns(RuntimeWarning, match=remedy) as warned:
        assert list(batchwire.open(io.BytesIO(packet * 2), salvage=True, limits=under)) == []
    assert [warning.filename for warning in warned] == [__file__]
