"""Beside the real PyTorch, JAX and CuPy. Each test needs a GPU, and its library's CUDA build."""

import numpy as np
import pytest
from batchwire import pack, unpack_concat
from conftest import HAS_GPU
from games import assert_rows, filled, packets

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="it needs a real GPU")


def sums_of(rows):
    return rows["obs"].sum((1, 2, 3)).tolist()


@pytest.mark.parametrize("as_torch", [True, False])
@pytest.mark.parametrize("is_default", [True, False])
def test_pytorch_reads_samples_after_they_are_dropped(as_torch, is_default):
    torch = pytest.importorskip("torch")
    (buffer, rows), sums = filled(), []
    with torch.cuda.stream(torch.cuda.default_stream() if is_default else torch.cuda.Stream()):
        for row in range(40):
            obs = buffer.get([row], device=torch.device("cuda") if as_torch else "cuda")["obs"]
            obs = obs if as_torch else torch.from_dlpack(obs)
            # The sum is held up, so that it runs after its batch has been dropped.
            torch.cuda._sleep(10_000_000)
            sums.append(obs.sum())
        assert [total.item() for total in sums] == sums_of(rows)


def test_pytorchs_tensors_are_out_input_and_priorities():
    torch = pytest.importorskip("torch")
    (buffer, _), cuda = filled(), torch.device("cuda")
    batch = unpack_concat(packets(), device=cuda)
    assert pack(batch) == pack(unpack_concat(packets()))
    assert buffer.get(range(24), out=batch) is batch
    assert_rows(batch, buffer.get(range(24)), lambda tensor: tensor.cpu().numpy())
    priorities = torch.eye(40, 1, device=cuda, requires_grad=True)
    buffer.update_priorities(torch.arange(40, device=cuda), priorities)
    _, ids, weights = buffer.sample_prioritized(5, device=cuda)
    assert ids.tolist() == [0] * 5 and weights.is_cuda and weights.tolist() == [1] * 5


def test_jax_reads_samples_and_its_arrays_are_input_but_not_out():
    jax, jnp = pytest.importorskip("jax"), pytest.importorskip("jax.numpy")
    (buffer, rows), sums = filled(), []
    square, slow = jnp.ones((4096, 4096)), jax.jit(lambda it: it @ it @ it @ it)
    for row in range(40):
        obs = jnp.from_dlpack(buffer.get([row], device="cuda")["obs"])
        # The sum is held up, so that it runs after its batch has been dropped.
        slow(square)
        sums.append(obs.sum())
    assert [int(total) for total in sums] == sums_of(rows)
    assert pack(jnp.arange(6).reshape(2, 3).T * 2) == pack(
        np.arange(6, dtype="i4").reshape(2, 3).T * 2
    )
    with pytest.raises(TypeError, match="immutable"):
        buffer.sample(4, fields=["reward"], out={"reward": jnp.zeros(4)})
    batch = buffer.sample(4, device="cuda")
    jnp.from_dlpack(batch["obs"])
    with pytest.raises(TypeError, match="JAX has taken"):
        buffer.sample(4, out=batch)


def test_cupy_reads_samples_after_its_stream_is_dropped_and_its_arrays_are_out_and_input():
    cupy = pytest.importorskip("cupy")
    (buffer, rows), arrays = filled(), []
    for row in range(40):
        with cupy.cuda.Stream():
            arrays.append(cupy.from_dlpack(buffer.get([row], device="cuda")["obs"]))
    assert [int(array.sum()) for array in arrays] == sums_of(rows)
    with cupy.cuda.Stream(non_blocking=True):
        out = {name: cupy.empty_like(cupy.asarray(array)) for name, array in rows.items()}
        buffer.get(range(40), out=out)
        assert_rows(out, rows, cupy.asnumpy)
        assert pack(out["obs"][::-2].T) == pack(rows["obs"][::-2].T)
        assert pack(out["reward"][::-2]) == pack(rows["reward"][::-2])
