"""Small models of real architectures, each with the loss of one training step."""

import torch
import transformers as hf

_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
}


def llama(**changes):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**_TEXT | changes))


def tokens(rows=2, length=16):
    return torch.randint(3, 256, (rows, length))


def _language(model):
    ids = tokens()
    return model, lambda: model(ids, labels=ids).loss


def _images(model):
    pixels, labels = torch.randn(8, 3, 32, 32, dtype=model.dtype), torch.zeros(8, dtype=torch.long)
    return model, lambda: model(pixels, labels=labels).loss


def _unet():
    from diffusers import UNet2DModel

    model = UNet2DModel(
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )
    noise, times = torch.randn(2, 3, 16, 16), torch.tensor([1, 2])
    return model, lambda: model(noise, times).sample.square().mean()


_VIT = hf.ViTConfig(
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    image_size=32,
    patch_size=8,
)
_RESNET = hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1])
STEPS = {
    "llama": lambda: _language(llama()),
    "mixtral": lambda: _language(
        hf.MixtralForCausalLM(hf.MixtralConfig(**_TEXT, num_local_experts=4)).bfloat16()
    ),
    "vit": lambda: _images(hf.ViTForImageClassification(_VIT)),
    "resnet": lambda: _images(hf.ResNetForImageClassification(_RESNET)),
    "unet": _unet,
}
