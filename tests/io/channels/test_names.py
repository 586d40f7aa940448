import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pysleep import channel_kind

# Model-labelled, from what is known of vendors' exports and other languages.
LABELS = {
    "eeg": "EEG Fp1-REF|EEG T5-LE|C4/A1|c3:m2|FpzCz|PSG_F3|AF7|TP9|EEG 1|EEG (sec)|Oz-Cz|FC5|EEGC4-A1|ЭЭГ C3|EEG_C4_A1"
    "|F4 - M1|POL C3|EEG Central|脑电|O2-A1|C3-Avg",
    "eog": "LEOG|REOG|EOG Left|EOG gauche|EOG li|HEOG|E2:M1|LOC / A2|PSG_EOG|Auge links|OEIL D|Ojo izq|EOG(D)|左眼电"
    "|EEG LOC-M2|L-EOG|E1-Fpz|EOGdx|ЭОГ|Left Eye",
    "emg_chin": "Kinn|EMG Kinn|Menton|EMG mentón|Mentalis|Submental|SubM|Queixo|Chin EMG|ChinL|ChinA|EMG|PSG_EMG|EMG1"
    "|下颌肌电|EEG Chin1-Chin2|Miloioideo|Kin|2-F|Chin-Ctr",
    "emg_leg": "Bein li|Linkes Bein|Jambe droite|Pierna izq|Gamba dx|EMG Tib-L|LEG/L|Left Leg|PLMr|Perna D|Been links"
    "|EMG LAT|RTibial|Tibialis R|左腿|EMG.Leg1|L-Leg2",
    "ecg": "ECG|EKG II|ECG I|ECGII|ECG V5|MLII|Lead II|EEG EKG1|ЭКГ|心电|ECG1+|ecg_lead_2|EKG-L|ECG IIHF",
    "airflow": "Nasal Flow|Flusso|Flujo|Débit|Atemfluss|Fluxo|Canule|Thermistance|Termistor|Thermocouple|NasPress"
    "|PSG_THER|Flow_DR|Oronasal|口鼻气流|Nasenfluss|Cánula|Air Flow|NAF2P-A1|Flow Th",
    "thorax": "TORACE|Tórax|Brust|THO|Thoraks"
    "|Thoracique|RIP Thora|Chest Effort|ribcage|PSG_THOR|胸部|ThorRes|Borst|VTH",
    "abdomen": "ADDOME|Bauch|Abdómen|RIP Abdom|ABD Effort|Buik|腹部|AbdoRes|Belly|VAB|Effort ABD",
    "spo2": "SaO2|SpO₂|Sp02|O2 Sat|Sättigung|Saturación|SAT|血氧|OXY SpO2|Oxygen Saturatio|SatO2|SpO2_1",
    "ibi": "IBI|RRI|RR interval|R-R|NN intervals",
    "ppg": "Pleth|Plethysmogram|Pléthysmo|BVP|PPG IR|Pulse Wave|Pulskurve|Pletismografia|Finger PPG",
    "reference": "A2|EEG A1-REF|M1-M2|A1A2|Ref",
    "other": "EOG-L_Off|Pulse|Puls|Pouls|Herzfrequenz|Temp rectal|C3 Impédance|ECG (Imp)|Flow Limitation|SpO2 Status"
    "|Ronflement|Schnarchen|Lage|CPAP Flow|XFlow|EMG Arm L|EMG Masseter|EtCO2|X1|RR|Event marker|EDF Annotations||Resp"
    "|Jambe droite Imp|ECG HR|Thermometer|Skin Temp|Battery|Air Leak|Chest Position|Nasal Snore|EEG Spare|Acc X|Status"
    "|Voltage (core)|Volume audio|EMG FDS|Airway Pressure|PO2|TcPO2|LEMG|Legend|Saturday",
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_from_other_vendors_and_languages(kind):
    assert {label: channel_kind(label) for label in LABELS[kind].split("|") if channel_kind(label) != kind} == {}


@given(st.text(max_size=20))
def test_any_text_has_a_kind_that_padding_does_not_change(label):
    assert channel_kind(label) in LABELS
    assert channel_kind(f" {label}  ") == channel_kind(label)


def test_agreement_with_labels_seen_in_cohorts(real_data):
    with (real_data / "channel_labels.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    misses = [kind for row in rows if (kind := channel_kind(row["label"])) != row["kind"]]
    assert len(misses) <= 0.05 * len(rows)
    assert sum(kind != "other" for kind in misses) < 0.01 * len(rows)
