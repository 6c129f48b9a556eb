"""Runs a real model, all-MiniLM-L6-v2, from its ONNX file and with no edit.

    python3 examples/python/minilm.py export model           # to linalg, by IREE's front end
    python3 examples/python/minilm.py simulate model --target gfx942
    python3 examples/python/minilm.py compile model --target sm90
    python3 examples/python/minilm.py run model              # on the GPU

`export` needs the packages huggingface_hub, iree-base-compiler, onnx, torch and
transformers, and saves PyTorch's own results, which the other steps check. All need
Lanewise's wheel, though `run` makes do with its loader, PyTorch and the folder.
"""

import argparse
import subprocess
from pathlib import Path

import lanewise
import numpy as np

SENTENCES = {
    "short": ["Lanes add up."],
    "batch": [
        "The quick brown fox jumps over the lazy dog. " * 12,
        "Hello!",
        "A warp is 32 threads.",
    ],
}
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
PIPELINE = (
    "builtin.module(torch-onnx-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def call(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def halve(path: Path) -> None:
    """Rewrites an ONNX file so that all its floats have 16 bits."""
    import onnx

    model, single, half = onnx.load(path), onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
    graph, limit = model.graph, np.finfo(np.float16).max
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == single:
            values = onnx.numpy_helper.to_array(tensor).clip(-limit, limit).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == single:
            attribute.i = half
    graph.output[0].type.tensor_type.elem_type = half
    del graph.value_info[:]
    onnx.save(model, path)


def import_onnx(folder: Path) -> None:
    steps = [folder / name for name in ("model.onnx", "torch.mlir", "model.mlir")]
    call("iree-import-onnx", steps[0], "--opset-version", 17, "-o", steps[1])
    call("iree-opt", steps[1], f"--pass-pipeline={PIPELINE}", "-o", steps[2])
    steps[1].unlink()


def export(folder: Path, is_half: bool) -> None:
    import torch
    from huggingface_hub import hf_hub_download
    from transformers import AutoModel, AutoTokenizer

    folder.mkdir(parents=True, exist_ok=True)
    original = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (folder / "model.onnx").write_bytes(Path(original).read_bytes())
    if is_half:
        halve(folder / "model.onnx")
    import_onnx(folder)

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    for label, sentences in SENTENCES.items():
        tokens = tokenizer(sentences, padding=True, return_tensors="pt")
        with torch.no_grad():
            expected = model(**tokens).last_hidden_state
        for key, value in {**tokens, "expected": expected.half() if is_half else expected}.items():
            np.save(folder / f"{label}.{key}.npy", value.numpy())


def check(folder: Path, label: str, actual: np.ndarray) -> None:
    expected = np.load(folder / f"{label}.expected.npy").astype(np.float64)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    print(f"{label}: {actual.shape}, with a relative error of {error:.1e} against PyTorch")
    if not error < (1e-2 if actual.dtype == np.float16 else 1e-5):
        raise SystemExit("error: that is too far off")


def read_inputs(folder: Path, label: str) -> list[np.ndarray]:
    return [np.load(folder / f"{label}.{name}.npy") for name in INPUTS]


def run(folder: Path) -> None:
    import torch

    model = lanewise.load(folder / "model.so").torch_jit
    for label in SENTENCES:
        inputs = [torch.from_numpy(array).cuda() for array in read_inputs(folder, label)]
        check(folder, label, model(*inputs).cpu().numpy())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["export", "simulate", "compile", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="sm90")
    parser.add_argument("--half", action="store_true", help="export the model in f16")
    options = parser.parse_args()
    folder, target = options.folder, options.target
    if options.step == "export":
        export(folder, options.half)
    elif options.step == "run":
        run(folder)
    else:
        module = lanewise.compile(folder / "model.mlir", target, offload=True)
        if options.step == "compile":
            module.save(folder / "model.so")
        else:
            check(folder, "short", module.torch_jit(*read_inputs(folder, "short")))


if __name__ == "__main__":
    main()
