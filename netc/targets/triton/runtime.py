"""What runs a generated schedule. Each generated module gets a copy, so it imports no netc."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import triton
import triton.language as tl

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)

# PyTorch's flags, streams and cuBLAS workspaces belong to the process, and every generated module
# has its own copy of this code. So they find one lock, and the last stream of each device, here.
LOCK, LAST_STREAMS = vars(torch).setdefault("_netc_turns", (threading.RLock(), {}))


class NoDeviceError(RuntimeError):
    """The kernels cannot run on the device that was asked for."""


class ReplayError(RuntimeError):
    """A captured graph does not give what its kernels give one by one."""


class Work:
    """A step of a plan. It starts on `stream` once the steps numbered in `after` have ended."""

    name = "PyTorch"

    def __init__(self, layers: Sequence[str], stream: int, after: Sequence[int]) -> None:
        self.layers, self.stream, self.after = layers, stream, after

    def __call__(self) -> None:
        raise NotImplementedError


class Launch(Work):
    """A Triton kernel. An argument that is a function is a call of cuDNN or cuBLAS before it."""

    def __init__(
        self,
        kernel: Any,
        grid: Sequence[int],
        arguments: Sequence[Any],
        settings: dict[str, Any],
        *where: Any,
    ) -> None:
        super().__init__(*where)
        self.kernel, self.grid, self.arguments, self.settings = kernel, grid, arguments, settings
        self.name = kernel.fn.__name__
        self.calls_library = any(map(callable, arguments))

    def compile(self) -> Any:
        arguments = [a() if callable(a) else a for a in self.arguments]
        return self.kernel.warmup(*arguments, grid=self.grid, **self.settings)

    def __call__(self) -> None:
        self.kernel[self.grid](
            *[a() if callable(a) else a for a in self.arguments], **self.settings
        )


class Call(Work):
    """Layers in PyTorch. Their results are copied into the arena."""

    def __init__(
        self, function: Callable[[], Any], results: Sequence[torch.Tensor], *where: Any
    ) -> None:
        super().__init__(*where)
        self.function, self.results = function, results

    def __call__(self) -> None:
        for place, result in zip(self.results, self.function(), strict=True):
            if place.shape != result.shape:
                raise ValueError(f"the inputs of {self.layers} do not fit together at this size")
            place.copy_(result)


class Plan:
    """The buffers and the steps for inputs of one size. On a GPU they become one CUDA graph."""

    inputs: Sequence[torch.Tensor]
    outputs: Sequence[torch.Tensor] | Callable[[], Sequence[torch.Tensor]]

    def __init__(
        self, device: torch.device, overlap: bool = False, graph: bool = True, tf32: bool = False
    ) -> None:
        self.device, self.overlap, self.tf32 = device, overlap, tf32
        self.captures = graph and device.type == "cuda"
        self._is_compiled = False
        self.steps: list[Work] = []
        self.slots: Sequence[torch.Tensor] = ()
        self.graph: Any = None
        self._last: dict[int, Work] = {}

    def allocate(self, *sizes: int) -> None:
        aligned = [max(-(-size // 256), 1) * 256 for size in sizes]
        arena = torch.zeros(sum(aligned), dtype=torch.uint8, device=self.device)
        self.slots = arena.split_with_sizes(aligned)

    def planes(self, slot: int, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        return self._slot(slot, dtype, shape)[: math.prod(shape)].view(shape)

    def pixels(
        self, slot: int, dtype: torch.dtype, shape: Sequence[int], stride: int = 0, first: int = 0
    ) -> torch.Tensor:
        """A tensor [N, C, ...] whose channels are C of the `stride` elements of each pixel."""
        batch, channels, *extents = shape
        wide = (batch, *extents, stride or channels)
        return self.planes(slot, dtype, wide)[..., first : first + channels].movedim(-1, 1)

    def scratch(self, slot: int) -> torch.Tensor:
        return self.slots[slot].view(torch.float32)

    def counters(self, count: int) -> torch.Tensor:
        return torch.zeros(count, dtype=torch.int32, device=self.device)

    def _slot(self, slot: int, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        if min(shape, default=1) < 1:
            raise ValueError("the input is too small: one of the layers would have no result")
        if math.prod(shape) >= 2**31:
            raise ValueError("a blob would have 2**31 elements or more; use a smaller batch")
        return self.slots[slot].view(dtype)

    def launch(
        self,
        kernel: Any,
        grid: Sequence[int],
        arguments: Sequence[Any],
        layers: Sequence[str],
        stream: int,
        after: Sequence[int] = (),
        **settings: Any,
    ) -> None:
        step = Launch(kernel, grid, arguments, settings, layers, stream, after)
        settings["OVERLAP"] = self.overlap
        settings.setdefault("enable_fp_fusion", True)
        follows_kernel = isinstance(self._last.get(stream), Launch) and not step.calls_library
        if self.overlap and follows_kernel and not after:
            settings["launch_pdl"] = True
        self._add(step)

    def call(
        self,
        function: Callable[[], Any],
        results: Sequence[torch.Tensor],
        layers: Sequence[str],
        stream: int,
        after: Sequence[int] = (),
    ) -> None:
        self._add(Call(function, results, layers, stream, after))

    def _add(self, step: Work) -> None:
        self.steps.append(step)
        self._last[step.stream] = step

    def replay(self) -> None:
        """Runs every step on what `inputs` hold. The first time, it compiles and captures them."""
        if self.device.type == "cuda" and not self._is_compiled:
            self.compile()
        if self.captures and self.steps and self.graph is None:
            graph = self._capture(self._enqueue, 1 + max(step.stream for step in self.steps))
            self._check(graph)
            self.graph = graph
        if self.graph is not None:
            self.graph.replay()
        else:
            self._run_in_order()

    def _run_in_order(self, wait: Callable[[], None] = lambda: None) -> None:
        with library_settings(self.tf32):
            for step in self.steps:
                step()
                wait()

    def _check(self, graph: Any) -> None:
        """Raises unless a replay of the graph gives what its steps give one by one.

        The arena is filled with NaN first, so a step that starts early cannot read an old result.
        """
        given = [x.clone() for x in self.inputs]

        def results(run: Callable[[], None]) -> list[torch.Tensor]:
            for slot in self.slots:
                slot.fill_(0xFF)
            self.feed(given)
            run()
            return [y.clone() for y in self.finish()]

        expected = results(lambda: self._run_in_order(lambda: torch.cuda.synchronize(self.device)))
        if not all(map(are_same, results(graph.replay), expected)):
            advice = "load it without `overlap`" if self.overlap else "load it with `graph=False`"
            raise ReplayError(f"the CUDA graph differs from its kernels run one by one; {advice}")

    def feed(self, inputs: Sequence[torch.Tensor]) -> None:
        for place, x in zip(self.inputs, inputs, strict=True):
            place.copy_(x)

    def finish(self) -> Sequence[torch.Tensor]:
        """The outputs, until the next replay. Those whose shape the data decides are made here."""
        if not callable(self.outputs):
            return self.outputs
        with library_settings(self.tf32, search=False):  # it would search again for each shape
            return self.outputs()

    def compile(self) -> None:
        """Compiles the kernels in parallel. One that fails here raises later, at its launch."""
        with ThreadPoolExecutor() as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
            for step in self.steps:
                if isinstance(step, Launch) and not step.calls_library:
                    step.compile()
        self._is_compiled = True

    def time(self, step: Work, repeats: int = 10, rounds: int = 7) -> float:
        """The seconds that a step takes by itself. The steps before it should have run."""
        if self.device.type != "cuda":
            return seconds(step, self.device, 1)

        def repeat(streams: Sequence[Any]) -> None:
            for _ in range(repeats):
                step()

        return seconds(self._capture(repeat, 1).replay, self.device, rounds) / repeats

    def _capture(self, enqueue: Callable[[Sequence[Any]], None], count: int) -> Any:
        cuda: Any = torch.cuda
        # A graph that is dropped frees the cuBLAS workspace of the stream that it was captured on,
        # which other graphs may hold too. So that stream does no work, and has a pool of its own.
        origin = cuda.Stream(self.device, priority=-1)
        streams = [cuda.Stream(self.device) for _ in range(count)]

        def fork_and_join() -> None:
            for stream in streams:
                stream.wait_stream(origin)
            with cuda.stream(streams[0]):
                enqueue(streams)
            for stream in streams:
                origin.wait_stream(stream)

        graph = cuda.CUDAGraph()
        with library_settings(self.tf32):
            # A first run loads the kernels and lets the libraries allocate, which capture forbids.
            cuda.synchronize(self.device)
            fork_and_join()
            cuda.synchronize(self.device)
            with cuda.graph(graph, stream=origin, capture_error_mode="thread_local"):
                fork_and_join()
        return graph

    def _enqueue(self, streams: Sequence[Any]) -> None:
        awaited = {number for step in self.steps for number in step.after}
        events: dict[int, Any] = {}
        for number, step in enumerate(self.steps):
            stream = streams[step.stream]
            for earlier in step.after:
                stream.wait_event(events[earlier])
            with torch.cuda.stream(stream):
                step()
            if number in awaited:
                events[number] = stream.record_event()


class Network(torch.nn.Module):
    """A compiled network, for inference on the device that it was loaded on."""

    most_plans = 16  # sizes of input whose buffers and graph are kept

    def __init__(
        self,
        schedule: Callable[..., Any],
        shapes: Mapping[str, Sequence[int | str]],
        weights: Mapping[str, torch.Tensor],
        device: torch.device | str | None,
        overlap: bool,
        graph: bool,
        tf32: bool,
    ) -> None:
        super().__init__()
        self.device = choose_device(device)
        self.schedule, self.shapes, self.tf32 = schedule, shapes, tf32
        self.weights = {name: tensor.to(self.device) for name, tensor in weights.items()}
        is_gpu = self.device.type == "cuda"
        self.overlap = overlap and is_gpu and torch.cuda.get_device_capability(self.device)[0] >= 9
        self.captures = graph and is_gpu
        self._plans: dict[tuple[int, ...], Plan] = {}
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
        with self.turn(), torch.no_grad():
            plan = self.plan(*inputs)
            plan.feed(inputs)
            plan.replay()
            outputs = tuple(y.clone(memory_format=torch.contiguous_format) for y in plan.finish())
        return outputs[0] if len(outputs) == 1 else outputs

    def plan(self, *inputs: torch.Tensor) -> Plan:
        sizes = self._sizes(inputs)
        plan = self._plans.pop(sizes, None)
        if plan is None:
            if len(self._plans) >= self.most_plans:
                if self.device.type == "cuda":
                    torch.cuda.synchronize(self.device)
                del self._plans[next(iter(self._plans))]
            plan = Plan(self.device, self.overlap, self.captures, self.tf32)
            with torch.inference_mode(False):  # or only calls in that mode could write to them
                plan.inputs, plan.outputs = self.schedule(plan, self.weights, self.device, *sizes)
        self._plans[sizes] = plan
        return plan

    def _sizes(self, inputs: Sequence[torch.Tensor]) -> tuple[int, ...]:
        if len(inputs) != len(self.shapes):
            raise TypeError(f"got {len(inputs)} inputs, but the network takes {list(self.shapes)}")
        sizes: dict[str, int] = {}
        for (name, shape), x in zip(self.shapes.items(), inputs, strict=True):
            pairs = zip(shape, x.shape, strict=False)
            wanted = [sizes.setdefault(dim, n) if isinstance(dim, str) else dim for dim, n in pairs]
            if len(shape) != x.dim() or wanted != list(x.shape):
                raise ValueError(f"{name!r} has the shape {tuple(x.shape)}, expected {shape}")
        return tuple(sizes.values())

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Holds the process's lock, and makes this stream wait for that of the previous call.

        Calls share buffers and workspaces.
        """
        with LOCK:
            if self.device.type != "cuda":
                yield
                return
            with torch.cuda.device(self.device):
                stream = torch.cuda.current_stream()
                if (last := LAST_STREAMS.get(self.device, stream)) != stream:
                    stream.wait_stream(last)
                LAST_STREAMS[self.device] = stream
                yield


def are_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())


def choose_device(wanted: torch.device | str | None) -> torch.device:
    if INTERPRETED:
        if torch.device(wanted or "cpu").type != "cpu":
            raise NoDeviceError("under TRITON_INTERPRET=1 the kernels run on the CPU only")
        return torch.device("cpu")
    device = torch.device(wanted or "cuda")
    if device.type != "cuda" or not torch.cuda.is_available():
        raise NoDeviceError("the kernels need a CUDA GPU, or TRITON_INTERPRET=1 in the environment")
    index = torch.cuda.current_device() if device.index is None else device.index
    if index >= torch.cuda.device_count() or torch.cuda.get_device_capability(index)[0] < 8:
        raise NoDeviceError(f"cuda:{index} is not a GPU of compute capability 8.0 or later")
    return torch.device("cuda", index)


def seconds(function: Callable[[], Any], device: torch.device, rounds: int) -> float:
    """The median time of a call. On a GPU it is the device's time, with the queue kept full."""
    if device.type != "cuda":
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        return statistics.median(times)
    cuda: Any = torch.cuda
    events = [cuda.Event(enable_timing=True) for _ in range(rounds + 1)]
    function()
    events[0].record()
    for event in events[1:]:
        function()
        event.record()
    cuda.synchronize(device)
    return float(statistics.median(map(cuda.Event.elapsed_time, events, events[1:]))) / 1000


@contextmanager
def library_settings(tf32: bool, search: bool = True) -> Iterator[None]:
    """Sets the precision of cuDNN and cuBLAS, and turns autocast off, for the length of a block.

    With `search`, cuDNN looks for its fastest algorithm among those that give the same bits each
    time. A precision flag that is unset reads as its parent's value, and stops following it once
    written. So parents come first, and only a flag that still differs is written and restored.
    """
    cudnn: Any = torch.backends.cudnn
    precision = "tf32" if tf32 else "ieee"
    flags = (
        (torch.backends, "fp32_precision", precision),
        (cudnn, "fp32_precision", precision),
        (cudnn.conv, "fp32_precision", precision),
        (torch.backends.cuda.matmul, "fp32_precision", precision),
        (cudnn, "benchmark", search),
        (cudnn, "deterministic", True),
    )
    with LOCK, ExitStack() as undo, torch.autocast("cuda", enabled=False):
        for owner, name, value in flags:
            if (before := getattr(owner, name)) != value:
                undo.callback(setattr, owner, name, before)
                setattr(owner, name, value)
        yield
