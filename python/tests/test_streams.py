"""Order and lifetime on a GPU. Slow work is queued first, so that a call that ignored it would run early."""

import threading
import weakref

import numpy as np
import pytest

import fermik
from kinds import CuPy, Torch, assert_close, matrices


def delayed(kind, a):
    """A function that queues slow work on the current stream, and then the making of a copy of `a`."""
    source, ballast = kind.put(a), kind.put(np.zeros((4096, 4096)))

    def make():
        zeros = ballast
        for _ in range(10):
            zeros = zeros @ ballast
        return source + zeros[0, 0]

    # Compiling, and a pool's first allocations, would wait for the GPU.
    kind.get(fermik.inverse(make() * 2).inverse)
    return make


def test_a_call_runs_on_the_current_stream_without_waiting(streamed_kind):
    a = matrices(1000, 5)
    with streamed_kind.side_stream():
        make = delayed(streamed_kind, a)
        streamed_kind.get(fermik.inverse(list(make()[:3] * 2)).inverse)
        found = fermik.inverse(make(), check=False).inverse
        listed = fermik.inverse(list(found[:3]), check=False).inverse
        cuda = streamed_kind.library.cuda
        assert not (
            cuda.current_stream().query()
            if streamed_kind.module == "torch"
            else cuda.get_current_stream().done
        )
        assert_close(streamed_kind.get(found * 1), np.linalg.inv(a))
        assert_close(streamed_kind.get(listed), a[:3])


def test_a_chain_of_unchecked_calls_stays_in_order(kind):
    a = matrices(20000, 5)
    x = kind.put(a)
    for _ in range(6):
        x = fermik.inverse(x * 2, check=False).inverse
    assert_close(kind.get(x + 0), a, 1e-9)


@pytest.mark.needs("gpu", "cupy", "torch")
def test_another_librarys_stream_is_waited_for():
    a, cupy, torch = matrices(1000, 5), CuPy("cuda:0"), Torch("cuda:0")
    for source, target in [(cupy, torch), (torch, cupy)]:
        with source.side_stream(), target.side_stream():
            make, out = delayed(source, a), target.put(np.zeros_like(a))
            fermik.inverse(make(), out=out, check=False)
            assert_close(target.get(out), np.linalg.inv(a))


@pytest.mark.needs("gpu", "cupy")
def test_an_input_lives_until_the_gpu_is_done_and_no_longer():
    kind, released = CuPy("cuda:0"), threading.Event()
    with kind.side_stream() as stream:
        given, seen = delayed(kind, matrices(1000, 5))(), []
        weakref.finalize(given, lambda: (seen.append(stream.done), released.set()))
        fermik.inverse(given, check=False)
        del given
        assert released.wait(timeout=60)
    assert seen == [True]


def test_a_gpus_array_is_not_moved_to_the_host_unasked(streamed_kind):
    with pytest.raises(fermik.ArgumentError, match="is on cuda:0, but the call runs on cpu"):
        fermik.inverse(streamed_kind.put(matrices(5)), device="cpu")
