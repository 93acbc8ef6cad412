"""The same gate as a test: pytest examples/huggingface/test_tensor_cores.py"""

from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import tensorcore_audit

HERE = Path(__file__).parent


def test_training_stays_on_tensor_cores():
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(HERE), dtype=torch.bfloat16)
        tokens = torch.zeros(8, 512, dtype=torch.long)
    with tensorcore_audit.record(target="H100") as step:
        model(tokens, labels=tokens).loss.backward()
    step.audit(exemptions=HERE / "exemptions.toml").raise_for_failure()
