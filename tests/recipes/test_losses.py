import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from pysleep.data.batch import Batch
from pysleep.recipes.losses import DashSettings, contrast, dash_log_weight
from tests.recipes.batches import loss_and_gradients, people, random_batch, tiny_network


def dash(**metadata):
    return dash_log_weight(Batch({}, {}, {}, **people(**metadata)), torch.tensor(True), DashSettings())


def reference_views():
    i, t, d = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) for n in (4, 3, 8)), indexing="ij")
    a = torch.sin(1 + 1.3 * i + 0.7 * t + 0.9 * d + 0.2 * i * d)
    return a.float(), (a + 0.5 * torch.cos(2 + 0.5 * i + 1.1 * t + 1.7 * d)).float()


def dash_loss(log_weight):
    return contrast(*reference_views(), torch.ones(4, 3, dtype=torch.bool), 0.2, "torch", log_weight, True).item()


def test_dash_gives_the_reference_loss():
    log_weight = dash(person=[0, 0, 1, 2], age=[30, 30, 50, 70], sex=[0, 0, 1, 0], site=[0, 0, 0, 1])
    assert dash_loss(log_weight) == pytest.approx(0.0470785, abs=1e-6)


@pytest.mark.parametrize("metadata", [{}, {"age": [40] * 4, "sex": [1] * 4, "site": [0] * 4}])
def test_dash_with_identical_or_unknown_metadata_and_distinct_people_is_plain_info_nce(metadata):
    assert dash_loss(dash(person=[0, 1, 2, 3], **metadata)) == pytest.approx(0.0716768, abs=1e-6)


def test_a_night_with_no_age_is_an_average_negative():
    weights = dash(person=[0, 1, 2, 3], age=[30, 35, 80, math.nan]).exp()
    assert weights[0, 1] > 1 > weights[0, 2]
    assert_close(weights[:, 3], torch.ones(4))
    assert_close(weights[3], torch.ones(4))


def test_a_batch_of_one_person_gets_the_margin_alone():
    assert_close(dash(person=[0, 0]), torch.tensor([[0, -0.5], [-0.5, 0]]), atol=1e-5, rtol=0)


def cross_entropy(anchors, positives):
    logits = F.normalize(anchors, dim=-1) @ F.normalize(positives, dim=-1).T / 0.1
    return F.cross_entropy(logits, torch.arange(len(logits)))


def projections(network, batch):
    return {name: network.projections[name](h).flatten(0, 1) for name, (h, _) in network.encode_batch(batch).items()}


def against_the_rest(z, group):
    return [cross_entropy(z[name], sum(z[other] for other in group if other != name)) for name in group]


def test_omnisleep_follows_equations_4_to_12():
    network = tiny_network("omnisleep")
    batch = random_batch(network, holes=0)
    terms, z = network(batch), projections(network, batch)
    cns, ans = ["eeg", "eog", "emg"], ["ecg", "resp"]
    central, autonomic = sum(z[name] for name in cns), sum(z[name] for name in ans)
    assert_close(terms["intra"], sum(against_the_rest(z, cns) + against_the_rest(z, ans)) / 5)
    assert_close(terms["inter"], (cross_entropy(central, autonomic) + cross_entropy(autonomic, central)) / 2)
    assert_close(terms["loss"], 0.2 * (terms["intra"] + terms["inter"]) + terms["prediction"])


def test_the_flat_ablation_is_leave_one_out_over_all_modalities():
    network = tiny_network("omnisleep", hierarchy=False, temporal_layers=0)
    batch = random_batch(network, holes=0)
    assert_close(network(batch)["loss"], sum(against_the_rest(projections(network, batch), network.modalities)) / 5)


@pytest.mark.parametrize(
    ("settings", "step", "expected"),
    [
        ({}, 24, {"intra", "inter"}),
        ({}, 25, {"intra", "inter", "prediction"}),
        ({"temporal_layers": 0}, 99, {"intra", "inter"}),
        ({"inter_system_weight": 0}, 99, {"intra", "prediction"}),
    ],
)
def test_stages_and_ablations_choose_the_terms(settings, step, expected):
    network = tiny_network("omnisleep", steps=100, **settings)
    network.begin_step(step)
    assert network(random_batch(network)).keys() == expected | {"loss"}


def test_the_predicted_embedding_carries_no_gradient():
    network = tiny_network("omnisleep", ["eeg"], mask_fraction=1.0)
    terms, gradients = loss_and_gradients(network, random_batch(network))
    assert terms["prediction"] > 0
    assert not any(gradient.any() for name, gradient in gradients.items() if name.startswith("encoders"))


def test_sleep2vec_ablations():
    plain, weighted = (tiny_network("sleep2vec", dash=flag, mask_fraction=0.0) for flag in (False, True))
    batch = random_batch(plain)
    assert plain(batch)["loss"] != weighted(batch)["loss"]
    distinct = batch._replace(**people([0, 1, 2, 3]))
    assert_close(plain(distinct), weighted(distinct))

    banked = tiny_network("sleep2vec", ["ecg", "spo2"], tokenizer="filter_bank")
    _, gradients = loss_and_gradients(banked, random_batch(banked))
    assert gradients["encoders.ecg.bank.filters"].any()
