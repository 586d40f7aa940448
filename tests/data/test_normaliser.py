import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pysleep.data.normaliser import LiveNormaliser, affine, make_track
from pysleep.io.modality import MODALITIES


def night(epochs=40, samples=120, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(epochs, samples)) * rng.uniform(10, 40, (epochs, 1)) + rng.normal(0, 50, (epochs, 1))
    valid = rng.random(epochs) > 0.2
    values[~valid] = np.nan
    return values.astype(np.float32), valid


def normalised(name, epochs, valid, live):
    track = make_track(epochs, valid, MODALITIES[name].scale)
    gain, offset = affine(track, live)
    assert gain.dtype == offset.dtype == np.float32
    return track.samples * gain[:, None] + offset[:, None]


def test_a_track_gives_back_the_physical_values_and_leaves_its_input_alone():
    epochs, valid = night()
    before = epochs.copy()
    track = make_track(epochs, valid)
    np.testing.assert_array_equal(epochs, before)
    np.testing.assert_allclose((track.samples * track.scale + track.mean[:, None])[valid], epochs[valid], atol=1e-4)
    np.testing.assert_allclose(track.spread[valid], epochs[valid].std(axis=1), rtol=1e-5)
    assert not track.samples[~valid].any()
    np.testing.assert_array_equal(make_track(epochs, valid, overwrite=True).samples, track.samples)


def test_the_typical_epoch_has_unit_spread_whatever_the_gain_and_artefacts():
    epochs, valid = night()
    epochs[np.flatnonzero(valid)[3]] *= 1e4
    result = normalised("belt", epochs, valid, live=False)
    assert np.median(result[valid].std(axis=1)) == pytest.approx(1, rel=1e-5)
    error = abs(normalised("belt", epochs / 1000, valid, live=False) - result)
    assert (error.max(axis=1) <= 1e-5 * abs(result).max(axis=1)).all()


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(("name", "level", "expected"), [("spo2", 87, -2), ("ibi", 1000, 0.5)])
def test_steady_absolute_signals_keep_their_level(name, level, expected, live):
    result = normalised(name, np.full((3, 120), level, np.float32), np.array([True, False, True]), live)
    np.testing.assert_allclose(result, np.repeat([[expected], [0], [expected]], 120, axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("scale", "quantile", "span"), [("spread", 0.5, 960), ("local", 0.5, 240), ("quiet", 0.25, 240)]
)
def test_the_night_so_far_is_a_quantile_of_a_bounded_trailing_span(scale, quantile, span):
    epochs, valid = night(2 * span, samples=8)
    track = make_track(epochs, valid, scale)
    for last in (5, span, len(valid) - 1):
        spreads = track.spread[: last + 1][valid[: last + 1]]
        assert track.typical[1, last] == pytest.approx(np.quantile(spreads[-span:], quantile, method="midpoint"))


@pytest.mark.parametrize("gain", [0.2, 5])
def test_an_unusual_stretch_of_any_length_changes_the_scale_only_within_an_hour_of_it(gain):
    epochs, _ = night(600, samples=8)
    epochs, valid = np.nan_to_num(epochs) + np.arange(8), np.ones(3000, bool)
    alone = make_track(epochs, valid[:600]).typical[0]
    after = make_track(np.vstack([gain * epochs] * 4 + [epochs]), valid).typical[0]
    np.testing.assert_allclose(after[2400 + 120 :], alone[120:], rtol=1e-5)


@given(st.sampled_from(["eeg", "spo2"]), st.lists(st.integers(0, 40), max_size=6))
def test_live_equals_the_track_for_any_chunking(name, cuts):
    epochs, valid = night()
    live = LiveNormaliser(MODALITIES[name].scale)
    chunks = zip(np.split(epochs, sorted(cuts)), np.split(valid, sorted(cuts)), strict=True)
    pushed = np.concatenate([live.push(*chunk) for chunk in chunks])
    np.testing.assert_array_equal(pushed, normalised(name, epochs, valid, live=True))


def test_a_window_normalises_as_it_does_within_the_night():
    track = make_track(*night())
    for live in (False, True):
        np.testing.assert_array_equal(affine(track[7:20], live)[0], affine(track, live)[0][7:20])


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_samples_fit_half_precision_even_beside_a_huge_spike(size):
    epochs, valid = night()
    epochs[np.flatnonzero(valid)[0], 5] = 1e8
    samples = make_track(epochs * np.float32(size), valid).samples
    np.testing.assert_allclose(samples.astype(np.float16), samples, rtol=1e-3, atol=1e-3 * np.median(abs(samples)))


@pytest.mark.parametrize("epochs", [0, 3])
def test_a_night_with_nothing_valid_is_zeros(epochs):
    result = normalised("eeg", np.ones((epochs, 10), np.float32), np.zeros(epochs, bool), live=True)
    np.testing.assert_array_equal(result, np.zeros((epochs, 10)))
