from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pysleep import Channel, InputError
from pysleep.io.channels.montage import choose_channels, choose_montage, describe
from pysleep.io.recordings.opening import open_recording
from tests.cohort.mock_folders import write_night


def channels_of(text):
    """Channels from `label|label@rate|label@rate@unit`."""
    fields = [(*item.split("@"), 200, "")[:3] for item in text.split("|")]
    return [Channel(label, Fraction(rate), "" if unit == 200 else unit) for label, rate, unit in fields]


def choose(text, overrides=None, dead=()):
    channels = channels_of(text)
    return describe(choose_channels(channels, overrides, lambda at: at not in dead), channels)


MONTAGES = {
    "shhs": (
        "SaO2@1|H.R.@1|EEG(sec)|ECG|EMG|EOG(L)@50|EOG(R)@50|EEG|THOR RES@10|ABDO RES@10|AIRFLOW@10|NEW AIR@10|OX stat",
        "eeg=EEG|eog=EOG(L)|emg=EMG|ecg=ECG|airflow=NEW AIR|thorax=THOR RES|abdomen=ABDO RES|spo2=SaO2",
    ),
    "mesa": (
        "EKG_Off|EKG|EOG-L_Off|EOG-L|EOG-R|EMG|EEG1|EEG2|EEG3|EEG3_Off|Pres|Flow|Thor|Abdo|Leg|Therm|Pleth|SpO2@1|HR@1",
        "eeg=EEG3|eog=EOG-L|emg=EMG|ecg=EKG|airflow=Flow|thorax=Thor|abdomen=Abdo|spo2=SpO2|ppg=Pleth|emg_leg=Leg",
    ),
    "mros": (
        "Leg L|C3|C4|A1|A2|ROC|LOC|ECG R|ECG L|R Chin|L Chin|SUM",
        "eeg=C4 - A1|eog=LOC - A2|emg=L Chin - R Chin|ecg=ECG L - ECG R|emg_leg=Leg L",
    ),
    "cfs": ("C3|C4|M1|M2|LOC|ECG2|ECG1|EMG1|EMG2|EMG3", "eeg=C4 - M1|eog=LOC - M2|emg=EMG1 - EMG2|ecg=ECG1 - ECG2"),
    "natus": (
        "C4|M1|CHIN1|CHIN2|CHIN3|ECG-LA|ECG-RA|ECG-LL|ECG-V1|LLEG+|LLEG-|X1|X2|X7|X8|DC3",
        "eeg=C4 - M1|emg=CHIN1 - CHIN2|ecg=ECG-LL - ECG-RA|emg_leg=LLEG+",
    ),
    "hsp": ("M1|M2|C3-M2|C4-M1|E1-M2|E2-M1|Chin1-Chin2|Chin3", "eeg=C4-M1|eog=E1-M2|emg=Chin1-Chin2"),
    "finished eye beside mastoids": ("M1|M2|C4-M1|EOG-L", "eeg=C4-M1|eog=EOG-L"),
    "nch": (
        "EEG Chin1-Chin2|EEG LOC-M2|EEG EKG1|EEG EKG2|EEG F4-M1|EEG C4-M1|EEG LLeg1",
        "eeg=EEG C4-M1|eog=EEG LOC-M2|emg=EEG Chin1-Chin2|ecg=EEG EKG1 - EEG EKG2|emg_leg=EEG LLeg1",
    ),
    "sleep-edf cassette": (
        "EEG Pz-Oz|EEG Fpz-Cz|EOG horizontal|Resp oro-nasal@1|EMG submental@1|Temp rectal@1",
        "eeg=EEG Fpz-Cz|eog=EOG horizontal|airflow=Resp oro-nasal",
    ),
    "isruc": (
        "LOC-A2|C3-A2|C4-A1|X1|X2|X3|X4|X5|X6|DC3|X7|X8|SaO2|DC8",
        "eeg=C4-A1|eog=LOC-A2|emg=X1|ecg=X2|airflow=X6|thorax=X7|abdomen=X8|spo2=SaO2",
    ),
    "cap": (
        "Fp2-F4|C4-P4|C4-A1|ROC-LOC|EMG1-EMG2|ECG1-ECG2|DX1-DX2|TORACE|ADDOME|Flusso",
        "eeg=C4-A1|eog=ROC-LOC|emg=EMG1-EMG2|ecg=ECG1-ECG2|airflow=Flusso|thorax=TORACE|abdomen=ADDOME|emg_leg=DX1-DX2",
    ),
    "common reference": ("EEG C3-CLE|EEG C4-CLE|EEG A2-CLE", "eeg=EEG C3-CLE - EEG A2-CLE"),
    "legs only": ("C4|EMG LAT|Leg 1|Pulse", "eeg=C4|emg_leg=EMG LAT"),
    "a named chin beats a plain EMG": ("EMG|Chin1", "emg=Chin1"),
    "unequal rates": ("C4@256|M1@128", "eeg=C4"),
    "impedance cut from the label": ("Abdomen belt lef@10@Ohm|ECG", "ecg=ECG"),
    "intervals": ("RR@1@bpm|RR@4@ms", "ibi=RR #2"),
    "lead II": ("ECG I|ECG II|ECG III", "ecg=ECG II"),
}


@pytest.mark.parametrize("name", MONTAGES)
def test_known_montages(name):
    labels, expected = MONTAGES[name]
    assert choose(labels) == dict(item.split("=") for item in expected.split("|"))


def test_real_nox_export(real_data):
    recording = open_recording(real_data / "formats/rsleep/subject1.edf")
    assert describe(choose_montage(recording), recording.header.channels) == {
        **{"eeg": "C4-M1", "eog": "E1-M2", "emg": "1-2", "ecg": "ECG", "airflow": "Airflow"},
        **{
            "thorax": "Chest",
            "abdomen": "Abdomen",
            "spo2": "Saturation",
            "ppg": "Pulse Waveform",
            "emg_leg": "Right Leg",
        },
    }


@pytest.mark.parametrize(
    ("labels", "dead", "expected"),
    [
        (("NEW AIR", "AIRFLOW"), ["NEW AIR"], {"airflow": "AIRFLOW"}),
        (("NEW AIR", "AIRFLOW"), ["AIRFLOW"], {"airflow": "NEW AIR"}),
        (("NEW AIR", "AIRFLOW"), [0, 1], {"airflow": "NEW AIR"}),
        (("C3", "C4", "M1", "M2"), ["M1"], {"eeg": "C3 - M2"}),
        (("EEG", "EEG"), [0], {"eeg": "EEG #2"}),
        (("SpO2", "SaO2"), ["SpO2"], {"spo2": "SaO2"}),
    ],
)
def test_a_live_channel_beats_a_dead_one(tmp_path, labels, dead, expected):
    recording = open_recording(write_night(tmp_path / "n.edf", labels, dead=dead))
    assert describe(choose_montage(recording), recording.header.channels) == expected


def test_sampling_at_a_rate_that_gives_no_whole_epoch(tmp_path):
    path = write_night(tmp_path / "n.edf", ("EEG", "EEG"), dead=[0])
    content = path.read_bytes()
    path.write_bytes(content[:244] + b"1.001   " + content[252:])
    assert choose_montage(open_recording(path))["eeg"][0].channel == 1


def test_overrides_name_derive_and_leave_out():
    overrides = {"EEG": "c3-m2", "ecg": None, "emg": "None", "thorax": "X9"}
    assert choose("C3|C4|M1|M2|ECG|Chin|X9", overrides) == {"eeg": "C3 - M2", "thorax": "X9"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"eeg": "Cz"}, "eeg is set to 'Cz'.*C4, M1"),
        ({"eeg": "C4 - M1"}, "different rates, 200 and 100"),
        ({"eeg": "C4 - C4"}, "from itself"),
        ({"brain": "C4"}, "'brain' is not a source"),
        ({"eeg": 3}, "eeg is 3"),
    ],
)
def test_a_bad_override_is_explained(overrides, message):
    with pytest.raises(InputError, match=message):
        choose("C4|M1@100", overrides)


@given(
    st.lists(
        st.sampled_from(["C4", "M1", "C4 - M1", "C4-M1", "c4", "EEG", "ECG L", "ECG R", "EMG+", "EMG-"]), min_size=1
    ),
    st.sets(st.integers(0, 5)),
)
def test_the_text_of_a_choice_gives_that_choice_again(labels, dead):
    channels = channels_of("|".join(labels))
    montage = choose_channels(channels, is_live=lambda at: at not in dead)
    assert choose_channels(channels, describe(montage, channels)) == montage


@pytest.mark.parametrize(
    ("labels", "overrides", "expected"),
    [
        ("O2-M1|F4-M1|C4-M1", {"eeg": ["F4-M1", "O2-M1", "f4-m1"]}, {"eeg": "F4-M1, O2-M1"}),
        ("O2-M1|F4-M1|C4-M1", {"eeg": "All"}, {"eeg": "C4-M1, F4-M1, O2-M1"}),
        ("C3|C4|M1|M2", {"eeg": "all"}, {"eeg": "C4 - M1, C3 - M2"}),
        ("C3|C4|M1|M2|C4-M1|EEG|EEG", {"eeg": "all"}, {"eeg": "C4-M1, C3 - M2, EEG, EEG #2"}),
        ("Chin1|Chin2|Chin3", {"emg": "all", "eeg": "all"}, {"emg": "Chin1 - Chin2, Chin2 - Chin3"}),
        ("a|a, b|all", {"eeg": ["a, b", "a"], "ecg": "all #1"}, {"eeg": "a, b, a", "ecg": "all #1"}),
    ],
)
def test_several_leads(labels, overrides, expected):
    assert choose(labels, overrides) == choose(labels, expected) == expected


def test_a_lead_that_is_not_there_is_named():
    with pytest.raises(InputError, match="no channel 'O2-M1'"):
        choose("C4-M1|F4-M1", {"eeg": ["C4-M1", "O2-M1", "F4-M1"]})
