"""A second stream on a real GPU."""

import contextlib
import gc

import torch

BUSY_CYCLES = 50_000_000  # long enough for a launch on another stream to overtake


@contextlib.contextmanager
def _uncollected():
    """A capture fails if the collector meanwhile frees a graph that an earlier test left."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class SideStream:
    """A stream of the back end's framework that does not wait for the default stream."""

    def __init__(self, backend):
        self._is_torch = backend.framework == "torch"
        if self._is_torch:
            self.stream = torch.cuda.Stream()
            self.handle = self.stream.cuda_stream
        else:
            self.stream = backend.library.cuda.Stream(non_blocking=True)
            self.handle = self.stream.ptr

    @contextlib.contextmanager
    def current(self):
        with torch.cuda.stream(self.stream) if self._is_torch else self.stream:
            yield

    def occupy(self):
        with torch.cuda.stream(torch.cuda.ExternalStream(self.handle)):
            torch.cuda._sleep(BUSY_CYCLES)

    @_uncollected()
    def capture(self, work):
        """What `work` returned under capture, and a function that replays it."""
        torch.cuda.synchronize()
        if self._is_torch:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self.stream):
                return work(), graph.replay
        with self.stream:
            self.stream.begin_capture()
            try:
                result = work()
            finally:
                graph = self.stream.end_capture()
        return result, lambda: graph.launch(self.stream)
