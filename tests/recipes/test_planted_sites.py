"""With site artefacts planted in simulated nights, DASH weighs most the negatives that a site cannot tell apart."""

import pytest
import torch
from torch.nn import functional as F

import pysleep
from pysleep.data.windows import WindowSampler
from pysleep.recipes.losses import DashSettings, dash_log_weight


def test_dash_weighs_the_negatives_that_share_the_anchors_artefact(tmp_path):
    manifest = pysleep.simulate(tmp_path, people=12, hours=0.1, sites=3, site_artefacts=3.0)
    prepared = pysleep.prepare(pysleep.scan(manifest).assign(ecg="none"), "omnisleep")
    batch = WindowSampler(prepared, {"emg": 3000}, window=4, batch_size=24, windows_per_night=2)(0)
    usable = torch.ones(24, dtype=torch.bool)
    weight = dash_log_weight(batch, usable, DashSettings()).exp()

    # The signals alone say who shares an artefact: each site hums at a pitch of its own.
    power = torch.fft.rfft(batch.normalised()["emg"].flatten(1)).abs().square()
    pitch = (power / F.avg_pool1d(power, 201, 1, 100))[:, 2000:].argmax(1)
    same_hum = pitch[:, None] == pitch
    assert torch.equal(same_hum, batch.site[:, None] == batch.site)

    strangers = batch.person[:, None] != batch.person
    assert weight[strangers & same_hum].mean() > 1.2 > 1 > weight[strangers & ~same_hum].mean()
    torch.testing.assert_close((weight * strangers).sum(1) / strangers.sum(1), torch.ones(24))

    # With age and sex divided out, what is left is the paper's two site factors.
    blind = dash_log_weight(batch._replace(site=torch.full((24,), -1)), usable, DashSettings()).exp()
    for ratio, same, other in zip(weight / blind, strangers & same_hum, strangers & ~same_hum, strict=True):
        assert (ratio[same] / ratio[other].mean()).tolist() == pytest.approx([1.3 / 0.8] * int(same.sum()), rel=1e-3)

    own_other_window = ~strangers & ~torch.eye(24, dtype=torch.bool)
    no_margin = dash_log_weight(batch, usable, DashSettings(margin=0.0)).exp()
    assert own_other_window.any()
    torch.testing.assert_close((weight / no_margin).log(), -0.1 / 0.2 * own_other_window)
