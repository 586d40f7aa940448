import pytest
import torch

from pysleep.models.fusion import FUSIONS
from pysleep.models.heads import Head, Output, Task

TASK = Task("night", (Output("grade", ("a", "b", "c")), Output("age")))


def random_head(fusion):
    torch.manual_seed(0)
    head = Head(TASK, ["eeg", "eog", "ecg"], 4, fusion)
    for tensor in head.parameters():
        if tensor.requires_grad:
            torch.nn.init.normal_(tensor)
    return head


@pytest.mark.parametrize("fusion", FUSIONS)
def test_an_absent_modality_is_never_read_and_none_at_all_gives_nan(fusion):
    head, features = random_head(fusion), torch.randn(2, 3, 4)
    present = torch.tensor([[True, False, True], [False, False, False]])
    before = head.predict(features, present)
    features[:, 1] = torch.nan
    torch.testing.assert_close(head.predict(features, present), before, equal_nan=True)
    assert before["grade"][0].sum().item() == pytest.approx(1)
    assert before["grade"][1].isnan().all()
    torch.testing.assert_close(head.predict(features[0], present[0])["age"], before["age"][0])


def test_gated_fusion_is_a_softmax_over_those_present_and_then_a_linear_layer():
    head, features = random_head("gated"), torch.randn(3, 4)
    fusion = head.fusion
    fusion.agreement.data.fill_(-torch.inf)
    shares = fusion.gate[[0, 2]].softmax(0)
    expected = fusion.weight[0] @ (shares @ features[[0, 2]]) + shares @ fusion.bias[[0, 2]]
    torch.testing.assert_close(head(features, torch.tensor([True, False, True]))[0], expected)


def test_unknown_labels_add_nothing_to_the_loss():
    head, features, present = random_head("concat"), torch.randn(3, 3, 4), torch.ones(3, 3, dtype=torch.bool)
    labels = torch.tensor([[2, 0.5], [1, -1], [torch.nan, torch.nan]])
    torch.testing.assert_close(head.loss(features, present, labels), head.loss(features[:2], present[:2], labels[:2]))
