"""Audits prefill, decode and a training step of a Hugging Face model. It needs no weights and no GPU.

python audit_config.py [CONFIG.JSON [TARGET]]
"""

import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import tensorcore_audit

HERE = Path(__file__).parent
SEQUENCES, TOKENS = 8, 512


def recordings(config: str | Path, target: str) -> dict[str, tensorcore_audit.Recording]:
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(config), dtype=torch.bfloat16)
        prompt = torch.zeros(SEQUENCES, TOKENS, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters())

    with tensorcore_audit.record(target, mode="prefill") as prefill, torch.no_grad():
        cache = model.eval()(prompt).past_key_values
    with tensorcore_audit.record(target, mode="decode") as decode, torch.no_grad():
        model(prompt[:, -1:], past_key_values=cache)
    with tensorcore_audit.record(target) as training:
        model.train()(prompt, labels=prompt).loss.backward()
        optimizer.step()
    return {"prefill": prefill, "decode": decode, "training": training}


def main(config: str | Path = HERE / "config.json", target: str = "H100") -> int:
    failures = 0
    for name, recording in recordings(config, target).items():
        try:
            recording.audit(exemptions=HERE / "exemptions.toml").raise_for_failure()
            print(f"{name}: passed")
        except tensorcore_audit.GateFailed as failure:
            print(f"{name}: {failure}")
            failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:3]))
