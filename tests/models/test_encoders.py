import torch
from torch.testing import assert_close

from pysleep.models.encoders import FilterBank
from pysleep.models.roformer import Layer, LayerSpec


def test_the_filter_bank_starts_as_a_spectrum():
    tone = torch.sin(2 * torch.pi * 12.5 * torch.arange(200) / 100 + 1)
    assert FilterBank(200)(tone).argmax() == 25  # half-hertz bands


def test_pooling_inside_a_layer_is_the_mean_of_its_output():
    torch.manual_seed(0)
    layer = Layer(LayerSpec(width=32, heads=2, feed_forward=64, dropout=0))
    tokens = torch.randn(3, 7, 32)
    assert_close(layer(tokens, None, pool=True), layer(tokens, None, pool=False).mean(1))
