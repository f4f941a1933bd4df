"""What Caffe has and PyTorch lacks. Generated files get a copy of the definitions that they use.

So each may use `torch`, `nn`, `F` and the definitions above it, and nothing else.
"""

import torch
import torch.nn.functional as F
from torch import nn


@torch.fx.wrap
def expect_shape(x: torch.Tensor, *shape: int | None) -> None:
    """Raises `ValueError` unless `x` has this shape. None is any size."""
    if x.dim() != len(shape) or any(n is not None and n != x.shape[i] for i, n in enumerate(shape)):
        advice = "for other sizes, compile the model with `--dynamic` or `--input-shape`"
        raise ValueError(f"expected the shape {shape}, not {tuple(x.shape)}; {advice}")


@torch.fx.wrap
def expect_size(holds: bool, rule: str) -> None:
    """Raises `ValueError` for a size that Caffe would refuse and PyTorch might broadcast."""
    if not holds:
        raise ValueError(f"the size of the input does not fit: {rule}")


def group_parameters(
    model: nn.Module, multipliers: dict[str, tuple[float, float]], lr: float, weight_decay: float
) -> list[dict[str, object]]:
    """A group for each pair of `lr_mult` and `decay_mult`, which are 1 where none is listed."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups.setdefault(multipliers.get(name, (1, 1)), []).append(parameter)
    return [
        {"params": members, "lr": lr * lr_mult, "weight_decay": weight_decay * decay_mult}
        for (lr_mult, decay_mult), members in groups.items()
    ]


@torch.fx.wrap
def divide(a: torch.Tensor | float, b: torch.Tensor | float) -> torch.Tensor:
    """`a / b`, right to the last bit, for a floor or a comparison to read.

    PyTorch may multiply by a reciprocal instead. In float64 that error is too small to show.
    """
    like = a if isinstance(a, torch.Tensor) else torch.as_tensor(b)
    wide = torch.float32 if like.device.type == "mps" else torch.float64  # Apple's GPUs lack it
    a, b = (x if isinstance(x, torch.Tensor) else torch.tensor(x, dtype=like.dtype) for x in (a, b))
    return (a.to(wide) / b.to(wide)).to(like.dtype)


def top_k(x: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`torch.topk` along the last axis, except that ties keep their order."""
    values, indices = x.sort(stable=True, descending=True)
    return values[..., :k], indices[..., :k]


def scatter_in_order(x: torch.Tensor, indices: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
    """`torch.scatter` along the last axis, except that the later of two writes always stays."""
    order = torch.arange(indices.shape[-1], device=x.device).expand_as(indices)
    last = torch.full_like(x, -1, dtype=torch.int64).scatter_reduce(-1, indices, order, "amax")
    return torch.where(last < 0, x, updates.gather(-1, last.clamp(min=0)))


def repeat_while(test, step, state) -> tuple[torch.Tensor, ...]:  # type: ignore[no-untyped-def]
    """A loop that the data ends, and whose `step` changes nothing after that.

    Each test waits for the device, so each is followed by twice as many steps as the last.
    `torch.while_loop` can be traced, but is slow to run eagerly.
    """
    if torch.compiler.is_compiling():
        return tuple(torch.while_loop(test, step, state))  # type: ignore[no-untyped-call]
    steps = 1
    while test(*state):
        for _ in range(steps):
            state = step(*state)
        steps *= 2
    return tuple(state)


def non_max_suppression(
    boxes: torch.Tensor, candidates: torch.Tensor, threshold: float, limit: int | None = None
) -> torch.Tensor:
    """Which `candidates` [sets, K] overlap no better survivor. `boxes` [sets, K, 4] are sorted.

    A step takes the best 32 that still wait, and keeps those that none of them could suppress.
    """
    sides = boxes.detach().permute(2, 0, 1).contiguous()
    places = torch.arange(boxes.shape[1], device=boxes.device)

    def overlaps(best: torch.Tensor) -> torch.Tensor:
        a, b = sides.gather(2, best.expand(4, -1, -1)).unsqueeze(3), sides.unsqueeze(2)
        width, height = (a[2:].minimum(b[2:]) - a[:2].maximum(b[:2])).clamp(min=0)
        areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
        return divide(width * height, areas - width * height) > threshold

    def is_unfinished(waiting: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
        return waiting.any()

    def keep_best(waiting: torch.Tensor, kept: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        best = waiting.int().sort(stable=True, descending=True).indices[:, :32]
        is_waiting = waiting.gather(1, best)
        beats = overlaps(best) & is_waiting.unsqueeze(2) & (best.unsqueeze(2) < places)
        is_safe = is_waiting & ~beats.any(1).gather(1, best)
        kept = kept | torch.zeros_like(kept).scatter(1, best, is_safe)
        waiting = waiting & ~kept & ~(beats & is_safe.unsqueeze(2)).any(1)
        return (waiting if limit is None else waiting & (kept.cumsum(1) < limit)), kept

    start = candidates.clone(), torch.zeros_like(candidates)
    _, kept = repeat_while(is_unfinished, keep_best, start)
    return kept if limit is None else kept & (kept.cumsum(1) <= limit)


def roi_max_pool(
    x: torch.Tensor, rois: torch.Tensor, bins: tuple[int, int], scale: float
) -> torch.Tensor:
    """Fast R-CNN's pooling of `rois` [R, 5], with its rounding. An empty bin gives 0."""
    scaled = (rois[:, 1:].detach() * scale).double()
    corners = (scaled + 0.5 * scaled.sign()).long()

    def bounds(axis: int) -> tuple[torch.Tensor, torch.Tensor]:
        first, last = corners[:, 1 - axis, None], corners[:, 3 - axis, None]
        size = divide((last - first + 1).clamp(min=1).float(), bins[axis])
        edges = torch.arange(bins[axis] + 1, device=x.device) * size
        start, stop = edges[:, :-1].floor().long() + first, edges[:, 1:].ceil().long() + first
        return start.clamp(0, x.shape[2 + axis]), stop.clamp(0, x.shape[2 + axis])

    (top, bottom), (left, right) = bounds(0), bounds(1)
    top, bottom, left, right = top[:, :, None], bottom[:, :, None], left[:, None], right[:, None]
    image, pixels = rois[:, 0, None, None].long(), x.permute(0, 2, 3, 1)
    filled = (bottom > top) & (right > left)
    # Step n visits cell n of every bin at once. A bin that has run out repeats its first cell.
    cells, width = (bottom - top) * (right - left), (right - left).clamp(min=1)

    def cell(n: torch.Tensor) -> torch.Tensor:
        row, column = (top + n // width) * filled, (left + n % width) * filled
        return pixels[image, row, column]

    def is_unfinished(n: torch.Tensor, best: torch.Tensor) -> torch.Tensor:
        return (n < cells).any()

    def visit(n: torch.Tensor, best: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = cell(n * (n < cells))
        return n + 1, torch.where(found > best, found, best)

    start = cells.new_ones(()), cell(torch.zeros_like(cells))
    _, best = repeat_while(is_unfinished, visit, start)
    return torch.where(filled[..., None], best, 0).permute(0, 3, 1, 2)


def conv_nd(
    x: torch.Tensor,
    weight: torch.Tensor,
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    transposed: bool = False,
) -> torch.Tensor:
    """An unpadded convolution over any number of axes, as a sum of ones over fewer."""
    if not stride:
        function = F.conv_transpose1d if transposed else F.conv1d
        return function(x[..., None], weight[..., None], groups=groups)[..., 0]
    reach = dilation[0] * (weight.shape[2] - 1)
    parts = []
    for i, plane in enumerate(weight.unbind(2)):
        before, after = i * dilation[0], reach - i * dilation[0]
        rows = x if transposed else x[:, :, before : x.shape[2] - after : stride[0]]
        folded = rows.transpose(1, 2).flatten(0, 1)
        y = conv_nd(folded, plane, stride[1:], dilation[1:], groups, transposed)
        y = torch.unflatten(y, 0, (x.shape[0], -1)).movedim(1, -1)
        if transposed:
            spread = F.pad(y[..., None], (0, stride[0] - 1)).flatten(-2)
            y = F.pad(spread, (before, after + 1 - stride[0]))
        parts.append(y.movedim(-1, 2))
    return torch.stack(parts).sum(0)


def softmax_loss(
    scores: torch.Tensor,
    labels: torch.Tensor,
    axis: int = 1,
    ignore_label: int | None = None,
    normalization: str = "VALID",
) -> torch.Tensor:
    """Caffe's SoftmaxWithLoss. It caps each item's loss at -log(FLT_MIN), but not its gradient."""
    rows = scores.movedim(axis, -1).reshape(-1, scores.shape[axis])
    labels = labels.reshape(-1).long()
    ignored = -(2**62) if ignore_label is None else ignore_label
    losses = F.cross_entropy(rows, labels, ignore_index=ignored, reduction="none")
    total = losses.detach().clamp(max=87.336545).sum() + (losses - losses.detach()).sum()
    if normalization == "VALID":
        return total / (labels != ignored).sum().clamp(min=1)
    if normalization == "BATCH_SIZE":
        return total / scores.flatten(axis)[..., 0].numel()
    return total / labels.numel() if normalization == "FULL" else total


def euclidean_loss(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Half the squared distance, averaged over the batch."""
    return F.mse_loss(a, b.reshape(a.shape), reduction="sum") / (2 * a.shape[0])


def accuracy(
    scores: torch.Tensor,
    labels: torch.Tensor,
    k: int = 1,
    axis: int = 1,
    ignore_label: int | None = None,
) -> torch.Tensor:
    """The share of labels among the `k` best scores. A tie goes to the higher class."""
    rows = scores.movedim(axis, -1).reshape(-1, scores.shape[axis])
    labels = labels.reshape(-1, 1).long()
    classes = torch.arange(rows.shape[1], device=rows.device)
    own = torch.where(classes == labels, rows, 0).sum(1, keepdim=True)
    hits = ((rows > own) | ((rows == own) & (classes > labels))).sum(1, keepdim=True) < k
    valid = torch.ones_like(hits) if ignore_label is None else labels != ignore_label
    return (hits & valid).sum() / valid.sum()


class Scale(nn.Module):
    """`x * weight + bias`, where both have the shape that `x` has from `axis` on."""

    def __init__(
        self, *shape: int, axis: int = 1, bias: bool = True, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__()
        self.axis = axis
        self.weight = nn.Parameter(torch.ones(shape, dtype=dtype))
        self.bias = nn.Parameter(torch.zeros(shape, dtype=dtype)) if bias else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shape = self.weight.shape + (1,) * (x.dim() - self.axis - self.weight.dim())
        y = x * self.weight.view(shape)
        return y if self.bias is None else y + self.bias.view(shape)


class Bias(nn.Module):
    """`x + bias`, where `bias` has the shape that `x` has from `axis` on."""

    def __init__(self, *shape: int, axis: int = 1, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.axis = axis
        self.bias = nn.Parameter(torch.zeros(shape, dtype=dtype))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.bias.view(self.bias.shape + (1,) * (x.dim() - self.axis - self.bias.dim()))


class Embed(nn.Embedding):
    """An embedding with a bias, whose indices may be floats."""

    def __init__(
        self, words: int, features: int, bias: bool = True, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(words, features, dtype=dtype)
        self.bias = nn.Parameter(torch.zeros(features, dtype=dtype)) if bias else None

    def forward(self, indices: torch.Tensor) -> torch.Tensor:
        rows = F.embedding(indices.long(), self.weight)
        return rows if self.bias is None else rows + self.bias


class LSTM(nn.Module):
    """An LSTM whose state is multiplied by `cont` [T, N] before each step, so 0 starts afresh.

    A `static` input [N, S] joins the features of every step. Gives the outputs, then h and c.
    """

    def __init__(self, inputs: int, hidden: int, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(inputs, hidden, dtype=dtype)

    def forward(
        self,
        x: torch.Tensor,
        cont: torch.Tensor,
        *states: torch.Tensor,
        static: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        if static is not None:
            x = torch.cat((x, static.expand(x.shape[0], -1, -1)), 2)
        zeros = x.new_zeros(x.shape[1], self.cell.hidden_size)
        h, c = (states[0][0], states[1][0]) if states else (zeros, zeros)
        outputs = []
        for step, kept in zip(x.unbind(), cont[..., None].unbind(), strict=True):
            h, c = self.cell(step, (h * kept, c * kept))
            outputs.append(h)
        return torch.stack(outputs), h[None], c[None]


class RNN(nn.Module):
    """Caffe's RNN, whose state is multiplied by `cont` [T, N]. Gives the outputs, then h."""

    def __init__(
        self, inputs: int, hidden: int, static: int = 0, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, hidden, dtype=dtype)
        if static:
            self.static = nn.Linear(static, hidden, bias=False, dtype=dtype)
        self.hidden = nn.Linear(hidden, hidden, bias=False, dtype=dtype)
        self.output = nn.Linear(hidden, hidden, dtype=dtype)

    def forward(
        self,
        x: torch.Tensor,
        cont: torch.Tensor,
        h: torch.Tensor | None = None,
        static: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        driven = self.input(x) if static is None else self.input(x) + self.static(static)
        states = [torch.zeros_like(driven[:1]) if h is None else h]
        for t, step in enumerate(driven.split(1)):
            states.append(torch.tanh(step + self.hidden(states[-1] * cont[t, :, None])))
        return torch.tanh(self.output(torch.cat(states[1:]))), states[-1]
