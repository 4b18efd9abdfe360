"""Writes the files in pytorch/, with PyTorch's own results for them. It needs torch and onnxscript.

python tests/formats/make_pytorch_files.py [FOLDER]; with a folder, it writes every exporter's variants there.
"""

import itertools
import sys
from pathlib import Path


def networks():
    """Each name's module, with the shape of a sample, in which None is a free length."""
    import torch
    from torch import nn
    from torch.nn import functional as F

    class Net(nn.Module):
        def __init__(self, function, **layers):
            super().__init__()
            self.function = function
            for name, layer in layers.items():
                self.add_module(name, layer)

        def forward(self, x):
            return self.function(self, x)

    def cnn(m, x):
        h = F.max_pool2d(F.relu(m.norm(m.conv1(x))), 2)
        h = F.avg_pool2d(torch.tanh(m.conv2(F.pad(h, (1, 0, 2, 1)))), 2, stride=1, padding=1)
        return m.fc(F.dropout(h.view(h.size(0), -1), 0.2, m.training))

    def signal(m, x):
        h = F.max_pool1d(F.gelu(m.norm(m.conv(x))), 2)
        h = F.avg_pool1d(m.wide(h), 2)
        return F.log_softmax(m.fc(torch.cat([h.mean(2), h.amax(-1), h.max(2).values], 1)), 1)

    def maths(m, x):
        h = m.norm(m.fc(x))
        a, b = h.chunk(2, -1)
        g = torch.stack([a.exp(), (b.square() + 1).log(), b.abs().sqrt(), a.sin() / 2, torch.maximum(a, b) ** 2], 1)
        g = torch.where(g > 0.5, g, -g).flip(1).transpose(1, 2).flatten(1)
        scores = torch.softmax(h @ h.transpose(1, 2) / h.size(-1) ** 0.5, -1)
        hot = F.one_hot(h.argmax(-1), 4).float() + (h == h.detach()).float() + (h <= 0.1).float()
        rest = (scores @ hot).sum(1, keepdim=True).squeeze(1) + h[:, ::2, 1:].reshape(-1, 6)[:, :4]
        return torch.sigmoid(m.out(torch.cat([g, rest], -1)))

    def lstm(m, x):
        steps, (h, c) = m.lstm(x)
        return m.fc(torch.cat([steps[:, -1], h[-1], c[0]], 1))

    return {
        "mlp": (
            nn.Sequential(nn.Flatten(), nn.Linear(6, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Linear(5, 3), nn.Softmax(1)),
            (2, 3),
        ),
        "cnn": (
            Net(
                cnn,
                conv1=nn.Conv2d(2, 3, 3, padding="same"),
                norm=nn.BatchNorm2d(3),
                conv2=nn.Conv2d(3, 2, (3, 2), stride=(2, 1), dilation=(1, 2)),
                fc=nn.Linear(32, 3),
            ),
            (2, 8, 8),
        ),
        "signal": (
            Net(
                signal,
                conv=nn.Conv1d(2, 3, 3, padding=1),
                norm=nn.BatchNorm1d(3),
                wide=nn.Conv1d(3, 2, 2, padding="same"),
                fc=nn.Linear(6, 3),
            ),
            (2, 12),
        ),
        "maths": (Net(maths, fc=nn.Linear(5, 4), norm=nn.LayerNorm(4), out=nn.Linear(34, 2)), (3, 5)),
        "rnn": (
            Net(lambda m, x: m.fc(m.rnn(x)[1].squeeze(0)), rnn=nn.RNN(2, 3, batch_first=True), fc=nn.Linear(3, 2)),
            (5, 2),
        ),
        "gru": (
            Net(
                lambda m, x: m.fc(m.gru(m.embedding(x))[0]),
                embedding=nn.Embedding(5, 2),
                gru=nn.GRU(2, 3, batch_first=True),
                fc=nn.Linear(3, 5),
            ),
            (None,),
        ),
        "lstm": (
            Net(lstm, lstm=nn.LSTM(2, 3, 2, batch_first=True, bidirectional=True), fc=nn.Linear(12, 2)),
            (5, 2),
        ),
    }


def export(net, example, shape, path, dynamo, opset, free):
    import onnx
    import torch

    axes = {0: "batch"} | ({1: "time"} if None in shape else {}) if free else {}
    if dynamo:
        options = {"dynamic_shapes": [dict.fromkeys(axes, torch.export.Dim.AUTO)], "verbose": False}
    else:
        options = {"dynamic_axes": {"x": axes}, "input_names": ["x"]}
    torch.onnx.export(net, (example,), path, dynamo=dynamo, opset_version=opset, external_data=False, **options)
    file = onnx.load(path)
    for part in (file, file.graph, *file.graph.node, *file.graph.input, *file.graph.output, *file.graph.initializer):
        del part.metadata_props[:]  # these hold the exporter's stack traces
    del file.graph.value_info[:]
    onnx.save(file, path)


def main(folder, variants):
    import numpy as np
    import safetensors.torch
    import torch

    torch.manual_seed(0)
    for name, (net, shape) in networks().items():
        for weight in net.state_dict().values():
            if weight.is_floating_point():
                weight += 0.3 * torch.rand(weight.shape)
        sizes = (4, *(size or 6 for size in shape))
        x = torch.randint(5, sizes) if name == "gru" else torch.randn(sizes)
        net.eval()
        np.savez(folder / f"{name}.npz", x=x.numpy(), y=net(x).detach().numpy())
        if name in ("cnn", "gru"):
            safetensors.torch.save_file(net.state_dict(), folder / f"{name}.safetensors")
        for dynamo, opset, rows in variants:
            example = x[: rows or 2, :5] if None in shape and not rows else x[: rows or 2]
            label = f"{name}-{'dynamo' if dynamo else 'script'}{opset}-{f'rows{rows}' if rows else 'free'}"
            export(net, example, shape, folder / f"{label}.onnx", dynamo, opset, not rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        exporters = [(False, 13), (False, 17), (False, 20), (True, 18), (True, 20)]
        main(Path(sys.argv[1]), [(*one, rows) for one, rows in itertools.product(exporters, [None, 1, 3])])
    else:
        main(Path(__file__).parent / "pytorch", [(False, 13, None), (False, 17, 1), (True, 20, None)])
