"""The LSTM's outputs and gradients against PyTorch's, with the same weights. Install torch by hand to run it."""

import sys

import numpy as np

from benchmarks.common import print_table
from edge_agent.models.sequence import lstm

SENSORS, STEPS, WINDOWS = 3, 60, 32


def differences(torch, units, layers):
    """The largest difference in an output, and in a gradient, in double precision."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(0, 0.3, shape) for shape in lstm.shapes(SENSORS, units, layers, 1)]
    windows, labels = rng.normal(size=(STEPS, WINDOWS, SENSORS)), rng.normal(size=(WINDOWS, 1))
    peer, head = torch.nn.LSTM(SENSORS, units, layers).double(), torch.nn.Linear(units, 1).double()
    names = [f"{name}_l{layer}" for layer in range(layers) for name in ("weight_ih", "weight_hh", "bias_ih")]
    parameters = [*(getattr(peer, name) for name in names), head.weight, head.bias]
    with torch.no_grad():
        for parameter in peer.parameters():
            parameter.zero_()  # PyTorch has a second bias in each layer.
        for parameter, weight in zip(parameters, weights, strict=True):
            parameter.copy_(torch.from_numpy(weight.T))
    outputs = head(peer(torch.from_numpy(windows))[0][-1])
    torch.nn.functional.mse_loss(outputs, torch.from_numpy(labels)).backward()
    _, gradients = lstm.gradients(weights, windows, labels, lstm.Masks([1.0] * layers, 1.0))
    return (
        np.abs(outputs.detach().numpy() - lstm.predict(weights, windows)).max(),
        max(np.abs(theirs.grad.numpy() - ours.T).max() for theirs, ours in zip(parameters, gradients, strict=True)),
    )


def main():
    try:
        import torch
    except ImportError:
        print("Skipped: PyTorch is not installed. It is no dependency: `pip install torch` in a spare environment.")
        return
    found = {(layers, units): differences(torch, units, layers) for layers, units in ((1, 64), (2, 32))}
    rows = [(*size, *(f"{gap:.0e}" for gap in gaps)) for size, gaps in found.items()]
    print_table(f"Largest difference from PyTorch {torch.__version__}", ("Layers", "Units", "Output", "Gradient"), rows)
    if np.max(list(found.values())) > 1e-9:
        sys.exit("The LSTM does not match PyTorch.")


if __name__ == "__main__":
    main()
