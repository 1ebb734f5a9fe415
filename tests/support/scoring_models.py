"""Stand-ins in the formats of scoring models that can't be downloaded, simple enough to know their answers."""

import argparse
import struct

import numpy as np
import onnx
import torch


def write_statistics(path):
    """Kaldi statistics with mean 0 and variance 1."""
    totals = np.array([[0.0] * 80 + [1.0], [1.0] * 80 + [0.0]])
    path.write_bytes(b"\0BDM " + struct.pack("<bibi", 4, 2, 4, 81) + totals.tobytes())


def write_energy_vad(folder, classes=1):
    """A FireRedVAD checkpoint that calls any frame speech unless it is digitally silent."""
    folder.mkdir(parents=True)
    one, nothing = torch.ones(1, 1), torch.zeros(1, 1, 2)
    weights = {
        "dfsmn.fc1.0.weight": torch.ones(1, 80) / 80,
        "dfsmn.fc2.0.weight": one,
        "dfsmn.fsmn1.lookback_filter.weight": nothing,
        "dfsmn.fsmn1.lookahead_filter.weight": nothing,
        "dfsmn.dnns.0.weight": one,
        "out.weight": torch.ones(classes, 1),
        "out.bias": torch.full([classes], -4.0),
    }
    sizes = argparse.Namespace(R=1, M=1, N1=2, S1=1, N2=2, S2=1)
    torch.save({"args": sizes, "model_state_dict": weights}, folder / "model.pth.tar")
    write_statistics(folder / "cmvn.ark")
    return folder


TRANSDUCER = {
    "encoder": """encoder (float[N, T, 80] x, int64[N] x_lens) => (float[N, 1, 1] out, int64[N] out_lens) {
        out = ReduceMean <axes = [1, 2]> (x)
        out_lens = Div (x_lens, x_lens)
    }""",
    "decoder": """decoder (int64[N, 2] y) => (float[N, 1] out) {
        numbers = Cast <to = 1> (y)
        out = ReduceMean <axes = [1]> (numbers)
    }""",
    "joiner": """joiner (float[N, 1] level, float[N, 1] context) => (float[N, 2] logit) {
        nothing = Sub (context, context)
        threshold = Constant <value_float = -15.0> ()
        blank = Add (nothing, threshold)
        logit = Concat <axis = 1> (blank, level)
    }""",
}


def write_transducer(folder, word):
    """A sherpa-onnx folder, named like a Zipformer's, that hears `word` in any clip but a silent one."""
    folder.mkdir(parents=True)
    for part, graph in TRANSDUCER.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {graph}')
        onnx.helper.set_model_props(model, {"model_type": "zipformer2", "vocab_size": "2", "context_size": "2"})
        onnx.save(model, folder / f"{part}-epoch-30-avg-1.onnx")
        (folder / f"{part}-epoch-30-avg-1.int8.onnx").write_bytes(b"never read")
    (folder / "tokens.txt").write_text(f"<blk> 0\n▁{word} 1\n", encoding="utf-8")
    return folder
