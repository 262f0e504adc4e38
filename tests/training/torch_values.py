"""Prints torch_values.txt: what PyTorch computes, in float64, for the cases of against_torch.cpp."""

import math

import torch
from torch import nn, optim
from torch.func import functional_call
from torch.nn import functional as F

torch.set_default_dtype(torch.float64)


def wave(phase, *shape):
    values = [math.sin(0.37 * i * i + phase) for i in range(math.prod(shape))]
    return torch.tensor(values).reshape(shape).requires_grad_()


def show(name, tensors):
    print(name, *(repr(number) for tensor in tensors for number in tensor.flatten().tolist()))


def descend(name, make, clip=None, schedule=None):
    w, b = wave(1, 3), wave(2)
    optimizer = make([w, b])
    scheduler = schedule and schedule(optimizer)
    path = []
    for step in range(20):
        optimizer.zero_grad()
        F.mse_loss(torch.tanh(wave(step, 4, 3) @ w + b), wave(-step, 4)).backward()
        if clip:
            clip([w, b])
        optimizer.step()
        if scheduler:
            scheduler.step()
        path += [w.detach().clone(), b.detach().clone()]
    show(name, path)


def warm_cosine(optimizer):
    rise = optim.lr_scheduler.LinearLR(optimizer, 1 / 5, total_iters=4)
    fall = optim.lr_scheduler.CosineAnnealingLR(optimizer, 15, eta_min=0.01)
    return optim.lr_scheduler.SequentialLR(optimizer, [rise, fall], [5])


def layer(name, shapes, forward, *inputs):
    """The results, then the gradients for the inputs and for the parameters, which have spool's names and layout."""
    p = {key: wave(10 + i, *shapes[key]) for i, key in enumerate(sorted(shapes))}
    xs = [wave(i, *shape) for i, shape in enumerate(inputs)]
    results = forward(p, *xs)
    loss = sum((y * wave(20 + i, *y.shape)).sum() for i, y in enumerate(results))
    show(name, [*results, *torch.autograd.grad(loss, xs + list(p.values()))])


def linear(name, inputs, outputs):
    return {f"{name}.weight": (inputs, outputs), f"{name}.bias": (outputs,)}


def recurrent(module, p, *arguments):
    weights = {
        "weight_ih_l0": p["input.weight"].T,
        "bias_ih_l0": p["input.bias"],
        "weight_hh_l0": p["hidden.weight"].T,
        "bias_hh_l0": p["hidden.bias"],
    }
    return functional_call(module(3, 2, batch_first=True), weights, arguments)


def lstm(p, x, hidden, cell):
    y, (hidden, cell) = recurrent(nn.LSTM, p, x, (hidden[None], cell[None]))
    return y, hidden[0], cell[0]


def gru(p, x):
    y, hidden = recurrent(nn.GRU, p, x)
    return y, hidden[0]


def reversed_gru(p, x):
    y, hidden = gru(p, x.flip(1))
    return y.flip(1), hidden


def attention(p, x, memory, **options):
    inner = ["query", "key", "value"]
    weights = {
        "in_proj_weight": torch.cat([p[f"{n}.weight"].T for n in inner]),
        "in_proj_bias": torch.cat([p[f"{n}.bias"] for n in inner]),
        "out_proj.weight": p["output.weight"].T,
        "out_proj.bias": p["output.bias"],
    }
    return functional_call(nn.MultiheadAttention(4, 2, batch_first=True), weights, (x, memory, memory), options)[:1]


def batch_norm(p, x):
    mean, variance, count = torch.zeros(3), torch.ones(3), x.numel() // 3
    y = F.batch_norm(x, mean, variance, p["weight"], p["bias"], training=True, momentum=0.25)
    # PyTorch's running variance takes the batch's with Bessel's correction, and spool's without.
    variance = 0.75 + (variance - 0.75) * (count - 1) / count
    return y, F.batch_norm(x, mean.clone(), variance, p["weight"], p["bias"])


def losses(_, x, y):
    return (
        F.mse_loss(x, y),
        F.l1_loss(x, y, reduction="sum"),
        F.huber_loss(x, y, delta=0.75, reduction="none"),
        F.binary_cross_entropy_with_logits(4 * x, y * y),
    )


print("# From torch_values.py, with PyTorch", torch.__version__)
descend("sgd", lambda p: optim.SGD(p, 0.1, momentum=0.9))
descend("adam", lambda p: optim.Adam(p, 0.05))
descend("adamw", lambda p: optim.AdamW(p, 0.05, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.2))
descend("rmsprop", lambda p: optim.RMSprop(p))
descend("rmsprop_momentum", lambda p: optim.RMSprop(p, 0.02, alpha=0.9, eps=1e-3, momentum=0.5))
descend("adamw_norm_cosine", lambda p: optim.AdamW(p, 0.1), lambda p: nn.utils.clip_grad_norm_(p, 0.5), warm_cosine)
descend(
    "sgd_values_steps",
    lambda p: optim.SGD(p, 0.5),
    lambda p: nn.utils.clip_grad_value_(p, 0.2),
    lambda o: optim.lr_scheduler.StepLR(o, 3, 0.7),
)

layer("linear", {"weight": (3, 2), "bias": (2,)}, lambda p, x: [F.linear(x, p["weight"].T, p["bias"])], (2, 2, 3))
layer(
    "conv",
    {"weight": (4, 1, 2, 3), "bias": (4,)},
    lambda p, x: [F.conv2d(x, p["weight"], p["bias"], (1, 2), (0, 1), (2, 1), 2)],
    (1, 2, 4, 3),
)
layer("embedding", {"weight": (4, 2)}, lambda p: [F.embedding(torch.tensor([[3, 0], [3, 1]]), p["weight"])])
layer(
    "layer_norm",
    {"weight": (3,), "bias": (3,)},
    lambda p, x: [F.layer_norm(x, (3,), p["weight"], p["bias"])],
    (2, 2, 3),
)
layer("batch_norm", {"weight": (3,), "bias": (3,)}, batch_norm, (2, 3, 2))
layer("lstm", linear("input", 3, 8) | linear("hidden", 2, 8), lstm, (2, 5, 3), (2, 2), (2, 2))
gru_shapes = linear("input", 3, 6) | linear("hidden", 2, 6)
layer("gru", gru_shapes, gru, (2, 5, 3))
layer("reversed_gru", gru_shapes, reversed_gru, (2, 5, 3))
projections = linear("query", 4, 4) | linear("key", 4, 4) | linear("value", 4, 4) | linear("output", 4, 4)
layer(
    "causal_attention",
    projections,
    lambda p, x: attention(p, x, x, attn_mask=torch.ones(3, 3, dtype=bool).triu(1)),
    (2, 3, 4),
)
padding = torch.tensor([[False, False, True], [True, False, False]])
layer(
    "masked_attention",
    projections,
    lambda p, x, memory: attention(p, x, memory, key_padding_mask=padding),
    (2, 2, 4),
    (2, 3, 4),
)
layer("losses", {}, losses, (2, 4), (2, 4))
