import gc
import json
import math
import sys
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from pysleep import InputError, InputWarning
from pysleep.io.resampling import Resampler
from tests.inference.examples import (
    APNEA,
    EPOCHS,
    Night,
    assert_same,
    make_signals,
    model_of,
    play,
    probabilities,
)


def in_steps(night, step, start=0, stop=None, without=()):
    return [night.between(at, at + step, without) for at in range(start, stop or night.seconds, step)]


def in_turns(pushes):
    return [{label: chunk} for chunks in pushes for label, chunk in chunks.items()]


@pytest.mark.parametrize("lookahead", [0, 1, 4, 15])
def test_a_stream_equals_predict_with_the_same_lookahead(stager, night, lookahead):
    epochs = play(stager.stream(night.rates, lookahead), in_steps(night, 40))
    hypnogram = stager.predict(night.path, lookahead=lookahead)
    assert_same(epochs, hypnogram)
    assert [epoch.stage for epoch in epochs] == hypnogram.stages.tolist()
    assert np.abs(hypnogram.probabilities - stager.predict(night.path).probabilities).max() > 1e-3


def test_units_references_and_flat_stretches_are_as_in_a_file(stager, tmp_path):
    signals = make_signals(6)
    signals["C4"] = signals.pop("C4-M1")
    signals["M1"] = (np.random.default_rng(1).normal(0, 0.02, 180 * 256), 256, "mV", (-1, 1))
    signals["ECG"][0][30 * 200 : 75 * 200] = 0
    night = Night(tmp_path / "a.edf", signals)
    epochs = play(stager.stream(night.channels, 1), in_turns(in_steps(night, 7)))
    assert_same(epochs, stager.predict(night.path, lookahead=1))
    assert ["ecg" in epoch.modalities for epoch in epochs] == [True, False, True, True, True, True]


def test_an_event_head_streams(night):
    model = model_of("omnisleep", APNEA)
    epochs = play(model.stream(night.rates), [night.samples])
    np.testing.assert_allclose(
        probabilities(epochs)[:, 1], model.predict(night.path, None, 0)["probability"], atol=1e-4
    )


def test_chunking_changes_nothing(stager, night):
    whole = play(stager.stream(night.rates, 1), [night.samples])
    rng = np.random.default_rng(0)
    pieces = {label: np.split(x, np.sort(rng.integers(0, len(x), 149))) for label, x in night.samples.items()}
    ragged = [{label: pieces[label][at] for label in pieces} for at in range(150)]
    by_count = [{label: x[at : at + 4999] for label, x in night.samples.items()} for at in range(0, 600 * 256, 4999)]
    for pushes in (ragged, by_count, in_turns(in_steps(night, 200)), in_turns([night.samples])):
        assert_same(play(stager.stream(night.rates, 1), pushes), whole, 1e-5)


@pytest.mark.parametrize("lookahead", [0, 2])
def test_later_samples_leave_earlier_results_unchanged(stager, night, lookahead):
    changed, cut = night.between(0, 600), 10 * 30 + 8  # past the longest filter's tail
    for label, rate in night.rates.items():
        changed[label][cut * rate :] = changed[label][cut * rate :][::-1] * (0.9 if label == "SpO2" else 3)
    first, second = (probabilities(play(stager.stream(night.rates, lookahead), [x])) for x in (night.samples, changed))
    settled = 10 - lookahead
    np.testing.assert_allclose(first[:settled], second[:settled], atol=1e-6, rtol=0)
    assert np.abs(first[settled] - second[settled]).max() > 1e-5


@pytest.mark.parametrize("lookahead", [0, 3])
def test_an_epoch_comes_as_soon_as_its_lookahead_and_the_tail_are_in(any_stager, night, lookahead):
    stream, eeg = any_stager.stream({"C4-M1": 256}, lookahead), night.samples["C4-M1"]
    end, tail = (1 + lookahead) * 30 * 256, math.ceil(Resampler(256, 100).tail_seconds * 256)
    assert tail < 256
    assert stream.push({"C4-M1": eeg[: end - 1]}) == []
    singly = [epoch for sample in eeg[end - 1 : end + tail + 1] for epoch in stream.push({"C4-M1": [sample]})]
    assert [epoch.index for epoch in singly] == [0]
    assert [epoch.index for epoch in stream.flush()] == list(range(1, 1 + lookahead))


def test_each_epoch_is_encoded_once(stager, night):
    encoded = []
    with stager.network.encoders["eeg"].register_forward_hook(lambda _, given, out: encoded.append(len(out))):
        play(stager.stream(night.rates, modalities="eeg"), in_steps(night, 30))
    assert sum(encoded) == EPOCHS


def test_nan_costs_only_its_own_epochs(stager, night):
    samples = night.with_nan(70, 130, ["C4-M1"])
    samples["E1-M2"][100 * 125] = np.inf
    epochs = play(stager.stream(night.rates, modalities="CNS"), [samples])
    expected = [("eeg", "eog")] * EPOCHS
    expected[2:5] = [("eog",), ("eog",), ()]
    assert [epoch.modalities for epoch in epochs] == expected
    assert np.flatnonzero(np.isnan(probabilities(epochs)).any(1)).tolist() == [4]
    assert (epochs[4].stage, epochs[4].label) == (-1, None)
    assert json.loads(json.dumps(epochs[4].to_dict(), allow_nan=False))["probabilities"] is None


def test_a_declared_gap_is_nan_for_that_long(stager, night):
    stream = stager.stream(night.rates, 1)
    epochs = stream.push(night.between(0, 100)) + stream.gap(245) + play(stream, [night.between(345, 600)])
    assert_same(epochs, play(stager.stream(night.rates, 1), [night.with_nan(100, 345, night.rates)]))
    assert [epoch.index for epoch in epochs if epoch.stage < 0] == list(range(3, 12))


def test_many_small_gaps_keep_channels_together(any_stager, night):
    stream = any_stager.stream(night.rates)
    epochs = [epoch for _ in range(200) for epoch in stream.gap(0.3)] + play(stream, [night.between(60, 180)])
    assert_same(epochs, play(any_stager.stream(night.rates), [night.with_nan(0, 60, night.rates)])[:6])


@pytest.mark.parametrize("quiet", [("ECG",), ("C4-M1", "SpO2")])
def test_a_sensor_that_is_not_pushed_drops_out_and_returns(stager, night, quiet):
    stream = stager.stream(night.rates)
    epochs = stream.push(night.between(0, 100))
    with pytest.warns(InputWarning, match=f"No samples of {quiet[0]}"):
        epochs += [epoch for chunks in in_steps(night, 10, 100, 400, quiet) for epoch in stream.push(chunks)]
    assert len(epochs) == 13  # nothing is held back
    epochs += play(stream, in_steps(night, 10, 400))
    assert_same(epochs, play(stager.stream(night.rates), [night.with_nan(100, 400, quiet)]))


@pytest.mark.parametrize("quiet", ["C4-M1", "ECG"])
def test_a_sensor_pushed_in_its_turn_returns_in_its_place(any_stager, night, quiet):
    pushes = in_steps(night, 10, 0, 100) + in_steps(night, 10, 100, 400, [quiet]) + in_steps(night, 10, 400)
    with pytest.warns(InputWarning):
        epochs = play(any_stager.stream(night.rates), in_turns(pushes))
    assert_same(epochs, play(any_stager.stream(night.rates), [night.with_nan(100, 400, [quiet])]))


@pytest.mark.parametrize(
    ("step", "start", "stop", "quiet"),
    [
        (1, 100, 101, ["SpO2"]),
        (10, 100, 120, ["C4-M1", "ECG"]),
        (30, 0, 30, ["ECG"]),
        (200, 200, 400, ["ECG"]),  # longer than the patience, but over in one push
        (0.25, 100, 110, ["ECG"]),
    ],
)
def test_a_sensor_left_out_of_a_few_pushes_returns_in_its_place(any_stager, night, step, start, stop, quiet):
    seconds = 600 if step > 1 else 180
    pushes = [night.between(at, at + step, quiet if start <= at < stop else ()) for at in np.arange(0, seconds, step)]
    model = model_of("sleep2vec") if quiet == ["SpO2"] else any_stager
    with pytest.warns(InputWarning, match=f"No samples of {quiet[0]}"):
        epochs = play(model.stream(night.rates), pushes)
    expected = {label: x[: seconds * night.rates[label]] for label, x in night.with_nan(start, stop, quiet).items()}
    assert_same(epochs, play(model.stream(night.rates), [expected]))


def test_uneven_pushes_are_lined_up_only_once_they_have_shown_a_common_clock(any_stager, night):
    edges = np.cumsum([0, *[7, 13] * 30])
    pushes = [night.between(*span, ["C4-M1"] if 200 <= span[0] < 220 else ()) for span in pairwise(edges)]
    with pytest.warns(InputWarning, match="No samples of C4-M1"):
        epochs = play(any_stager.stream(night.rates), pushes)
    assert_same(epochs, play(any_stager.stream(night.rates), [night.with_nan(200, 220, ["C4-M1"])]))

    by_chance = night.between(20, 25) | {"ECG": night.between(0, 5)["ECG"]}
    rest = night.between(25, 600) | {"ECG": night.between(5, 600)["ECG"]}
    epochs = play(any_stager.stream(night.rates), [night.between(0, 20, ["ECG"]), by_chance, rest])
    assert_same(epochs, play(any_stager.stream(night.rates), [night.samples]))


def test_a_channel_that_is_only_behind_or_bunched_loses_nothing(any_stager, night):
    whole, ecg = play(any_stager.stream(night.rates), [night.samples]), night.samples["ECG"]
    others = in_steps(night, 10, without=["ECG"])
    delayed = [{"ECG": ecg[max(0, at - 2) * 2000 : max(0, at - 1) * 2000]} for at in range(62)]
    bunched = [{"ECG": ecg[(at - 2) * 2000 : (at + 1) * 2000]} if at % 3 == 2 else {} for at in range(62)]

    def check(own, patience):
        pushes = [first | second for first, second in zip([*others, {}, {}], own, strict=True)]
        assert_same(play(any_stager.stream(night.rates, patience=patience), pushes), whole)

    check(bunched, 60)
    check([{}, {}, *delayed[2:]], math.inf)
    with pytest.warns(InputWarning, match="ECG has been 20 s behind from the start"):
        check(delayed, 60)


def test_a_short_loss_in_separate_pushes_is_named_once_and_a_gap_mends_it(any_stager, night):
    stream = any_stager.stream(night.rates)
    pushes = in_steps(night, 5, 0, 100) + in_steps(night, 5, 100, 120, ["ECG"]) + in_steps(night, 5, 120, 300)
    with pytest.warns(InputWarning, match="ECG has fallen .* left out") as caught:
        epochs = [epoch for chunks in in_turns(pushes) for epoch in stream.push(chunks)]
    assert len(caught) == 1
    assert "fallen 15 s behind" in str(caught[0].message)
    epochs += stream.gap(20, "ECG") + play(stream, in_turns(in_steps(night, 5, 300)))
    assert len(epochs) == EPOCHS
    assert ["ecg" in epoch.modalities for epoch in epochs[9:]] == [False] + [True] * 10


def losing_five_seconds_a_minute(night):
    """Pushes and their times. The EEG comes by itself, and is silent for the last five seconds of each minute."""
    for at in range(600):
        yield night.between(at, at + 1, ["C4-M1"]), at
        if at % 60 < 55:
            yield {"C4-M1": night.between(at, at + 1)["C4-M1"]}, at


def test_a_channel_that_falls_ever_further_behind_is_left_out_and_holds_nothing_up(any_stager, night):
    stream = any_stager.stream(night.rates)
    with pytest.warns(InputWarning, match="C4-M1 has fallen .* left out") as caught:
        epochs = [epoch for chunks, _ in losing_five_seconds_a_minute(night) for epoch in stream.push(chunks)]
    assert sum("behind" in str(each.message) for each in caught) == 1
    assert len(epochs) == EPOCHS - 1
    assert not any("eeg" in epoch.modalities for epoch in epochs[2:])


def test_time_places_samples(any_stager, night):
    stream, expected = any_stager.stream(night.rates), night.between(0, 600)
    epochs = [epoch for chunks, time in losing_five_seconds_a_minute(night) for epoch in stream.push(chunks, time)]
    expected["C4-M1"].reshape(10, 60, -1)[:, 55:] = np.nan
    assert_same(epochs + stream.flush(), play(any_stager.stream(night.rates), [expected]))


def test_time_skips_a_pause_of_all_channels_and_drops_what_is_sent_twice(any_stager, night):
    stream, spans = any_stager.stream(night.rates), [(0, 100), (90, 200), (260, 600)]
    with pytest.raises(InputError, match="Subtract the start"):
        stream.push(night.between(0, 1), time=1.8e9)
    epochs = [epoch for start, stop in spans for epoch in stream.push(night.between(start, stop), time=start)]
    assert_same(epochs + stream.flush(), play(any_stager.stream(night.rates), [night.with_nan(200, 260, night.rates)]))


@pytest.mark.parametrize("told_by", ["gap", "backlog"])
def test_time_that_was_already_written_off_is_not_counted_twice(any_stager, night, told_by):
    stream = any_stager.stream(night.rates | {"Light": 1})  # never pushed, and of no use to the model
    with pytest.warns(InputWarning):
        pushes = [night.between(0, 100), *in_steps(night, 10, 100, 400, ["ECG"])]
        epochs = [epoch for chunks in pushes for epoch in stream.push(chunks)]
    epochs += stream.gap(300, "ECG") if told_by == "gap" else stream.push({"ECG": night.between(100, 400)["ECG"]})
    epochs += play(stream, [night.between(400, 600)])
    assert_same(epochs, play(any_stager.stream(night.rates), [night.with_nan(100, 400, ["ECG"])]))


def test_a_short_silence_is_waited_for_and_endless_patience_waits_for_ever(any_stager, night):
    whole = play(any_stager.stream(night.rates), [night.samples])
    late = [*in_steps(night, 10, 0, 50, ["ECG"]), {"ECG": night.between(0, 50)["ECG"]}, night.between(50, 600)]
    assert_same(play(any_stager.stream(night.rates), late), whole)
    last = [*in_steps(night, 10, without=["ECG"]), {"ECG": night.samples["ECG"]}]
    assert_same(play(any_stager.stream(night.rates, patience=math.inf), last), whole)


def test_flush_ends_the_night_at_the_longest_channel(any_stager, night):
    stream = any_stager.stream(night.rates)
    epochs = play(stream, [night.between(0, 100) | {"ECG": night.between(0, 45)["ECG"]}])
    assert ["ecg" in epoch.modalities for epoch in epochs] == [True, False, False]
    assert stream.flush() == []
    with pytest.raises(InputError, match="has been flushed"):
        stream.push(night.between(100, 101))


def test_memory_is_flat_over_72_hours(stager):
    """A count of bytes, so that it is exact: what Python and NumPy hold, and the cached embeddings."""
    stream = stager.stream({"Thorax": 4, "ECG": 100}, 2, ["resp", "ecg"], patience=0)
    hour = {"Thorax": np.random.default_rng(0).normal(0, 1, 4 * 3600)}
    with pytest.warns(InputWarning, match="ECG"):
        count = sum(len(stream.push(hour)) for _ in range(52))

    def held_after(hours):
        scored = sum(len(stream.push(hour)) for _ in range(hours))
        cached = sum(tensor.untyped_storage().nbytes() for tensor in stream._ward._context._embeddings.values())
        gc.collect()
        # The interpreter keeps up to 4,096 attribute names that extensions have looked up.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return scored, tracemalloc.get_traced_memory()[0], cached

    tracemalloc.start()
    try:
        early, late = held_after(10), held_after(10)  # the first replaces all that was allocated before tracing
    finally:
        tracemalloc.stop()
    assert count + early[0] + late[0] + len(stream.flush()) == 72 * 120
    assert late[1] - early[1] < 8 * 1200  # less than a pointer an epoch
    assert late[2] == early[2]


def test_a_refused_push_loses_nothing(any_stager, night):
    stream = any_stager.stream(night.rates)
    for bad, message in (
        ({"Fz": [1]}, "no channel 'Fz'"),
        ({"ECG": np.ones((2, 5))}, "shape"),
        ({"ECG": "a"}, "numbers"),
    ):
        with pytest.raises(InputError, match=message):
            stream.push(night.between(0, 30) | bad)
    with pytest.raises(InputError, match="by channel"):
        stream.push(np.ones(5))
    for seconds in (-1, np.nan, 1e9):
        with pytest.raises(InputError, match="A gap of"):
            stream.gap(seconds)
    assert_same(play(stream, [night.samples]), any_stager.predict(night.path, lookahead=0))


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        ({}, {}, "labels and rates"),
        (["C4-M1"], {}, "labels and rates"),
        ({"C4-M1": 0}, {}, "the rate 0"),
        ({"C4-M1": "256"}, {}, "the rate '256'"),
        ({"Light": 1}, {}, "found none of eeg"),
        ({"C4-M1": 256}, {"lookahead": None}, "cannot see the whole night"),
        ({"C4-M1": 256}, {"patience": -1}, "patience=-1"),
    ],
)
def test_bad_settings_are_named(any_stager, inputs, settings, message):
    with pytest.raises(InputError, match=message):
        any_stager.stream(inputs, **settings)
