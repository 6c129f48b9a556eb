#!/usr/bin/env python3
"""Answers a question with a small language model, whose unedited step Lanewise compiles.

PyTorch reads the prompt. On a GPU, each further token is then one CUDA graph, which also picks
it. With no GPU the steps run on the simulator, which takes a while for each.
"""

import argparse
import time
from collections.abc import Callable

import lanewise
import torch
from decoder import Step
from transformers import AutoModelForCausalLM, AutoTokenizer


def compile_step(step: Step, token: torch.Tensor, target: str | None) -> Callable[[], object]:
    """Gives a function that replaces `token` by the next, and adds it to the cache."""
    forward = lanewise.export(step, token, target, embed=False).forward
    state = [*step.parameters(), *step.buffers()]

    def advance() -> None:
        token.copy_(forward(token, *state)[1])

    if not token.is_cuda:
        return advance
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        advance()
    return graph.replay


@torch.no_grad()
def generate(step: Step, prompt: torch.Tensor, count: int, target: str | None) -> torch.Tensor:
    """The `count` likeliest tokens after `prompt`. The host waits for none but the last."""
    token = step(prompt)[1]
    advance, tokens = compile_step(step, token, target), [token.clone()]
    start = time.perf_counter()
    while len(tokens) < count:
        advance()
        tokens.append(token.clone())
    answer = torch.cat(tokens, 1).cpu()
    print(f"{(count - 1) / (time.perf_counter() - start):.4g} tokens a second")
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, help="default: 200 on a GPU, and 4 without")
    parser.add_argument("--type", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--target", help="default: the GPU, or else a simulated sm90")
    parser.add_argument("--check", action="store_true", help="compares with PyTorch's tokens")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    count = options.tokens or {"cuda": 200, "cpu": 4}[device]
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.type)
    model = model.to(device).requires_grad_(False)
    chat = [{"role": "user", "content": options.question}]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer(text, return_tensors="pt").input_ids.to(device)
    target = options.target or {"cuda": None, "cpu": "sm90"}[device]
    [answer] = generate(Step(model, 1, prompt.shape[1] + count), prompt, count, target).tolist()
    if tokenizer.eos_token_id in answer:
        answer = answer[: answer.index(tokenizer.eos_token_id) + 1]
    print(tokenizer.decode(answer, skip_special_tokens=True))
    if options.check:
        theirs = model.generate(prompt, max_new_tokens=count, do_sample=False)[0, prompt.shape[1] :]
        if theirs.tolist() != answer:
            raise SystemExit(f"PyTorch says: {tokenizer.decode(theirs)}")
        print("PyTorch gives the same tokens.")


if __name__ == "__main__":
    main()
