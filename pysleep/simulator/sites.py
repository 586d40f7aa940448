"""What a sleep laboratory adds: its montage, its rates and the fingerprint of its equipment."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from pysleep.simulator import chest, head
from pysleep.simulator.physiology import Night


@dataclass(frozen=True)
class Montage:
    head_rate: int
    ecg_rate: int
    breath_rate: int
    ecg_unit: str
    labels: dict[str, str]  # source -> label; a "reference" is recorded beside an EEG that still holds it


@dataclass(frozen=True)
class Trace:
    label: str
    rate: int
    unit: str
    limits: tuple[float, float]
    samples: np.ndarray


_SOURCES = ("eeg", "eog", "emg", "ecg", "airflow", "thorax", "abdomen", "spo2", "reference")


def _labels(*labels: str | None) -> dict[str, str]:
    return {source: label for source, label in zip(_SOURCES, labels, strict=True) if label}


_MONTAGES = (
    Montage(128, 128, 16, "uV", _labels("C4-M1", "E1-M2", "Chin", "ECG", "Airflow", "Thorax", "Abdomen", "SpO2", None)),
    Montage(
        100,
        200,
        10,
        "mV",
        _labels("EEG C3-A2", "ROC-A1", "EMG chin", "EKG", "Flow", "THOR RES", "ABDO RES", "SaO2", None),
    ),
    Montage(
        125,
        125,
        25,
        "uV",
        _labels("C4", "E2-M1", "Chin1-Chin2", "ECG II", "Nasal Pressure", "Chest", None, "SpO2", "M1"),
    ),
)
_MICROVOLTS = {"uV": 1, "mV": 1000}


@dataclass(frozen=True)
class Site:
    name: str
    montage: Montage
    gain: float
    smoothing: float  # the pole of the amplifier's low-pass filter
    hum: float  # as a fraction of each signal's usual size
    hum_pitch: float  # 0 to 1
    heartbeat_leak: float  # the fraction of the ECG that reaches the head


def draw_site(rng: np.random.Generator, index: int, artefacts: float) -> Site:
    return Site(
        name=f"site{index + 1}",
        montage=_MONTAGES[index % len(_MONTAGES)],
        gain=float(np.exp(0.2 * np.tanh(artefacts * rng.normal()))),
        smoothing=0.4 * float(np.tanh(artefacts * rng.random())),
        hum=artefacts * rng.uniform(0.06, 0.12),
        hum_pitch=(0.15 + 0.382 * index) % 1,  # golden steps keep any number of sites apart
        heartbeat_leak=artefacts * rng.uniform(0, 0.006),
    )


def record(rng: np.random.Generator, night: Night, site: Site) -> list[Trace]:
    """The night as this site's equipment would store it."""
    montage, labels = site.montage, site.montage.labels
    breathing = chest.breathe(rng, night, montage.breath_rate)
    beats = chest.heartbeats(rng, night, breathing)
    traces = []

    def sense(samples: np.ndarray, rate: int, size: float) -> np.ndarray:
        # A whole number of cycles in ten seconds, within the band that survives resampling.
        hz = round((0.2 + 0.15 * site.hum_pitch) * (100 if rate >= 100 else 5), 1)
        hum = size * site.hum * np.sin(2 * np.pi * hz * np.arange(10 * rate) / rate + rng.uniform(0, 2 * np.pi))
        gain = site.gain * rng.lognormal(0, 0.12)
        smooth = lfilter(*np.array([[gain * (1 - site.smoothing), 0], [1, -site.smoothing]], np.float32), samples)
        return (smooth.reshape(-1, len(hum)) + hum.astype(np.float32)).ravel()

    def hiss(like: np.ndarray, size: float) -> np.ndarray:
        return size * rng.standard_normal(len(like), dtype=np.float32)

    rate = montage.head_rate
    brain = head.eeg(rng, night, rate)
    leak = site.heartbeat_leak * chest.ecg(night, breathing, beats, rate)
    scalp = {
        "eeg": sense(brain + leak, rate, 20),
        "eog": sense(head.eog(rng, night, rate, brain) + leak, rate, 20),
        "emg": sense(head.emg(rng, night, rate) + leak, rate, 8),
    }
    if "reference" in labels:
        scalp["reference"] = hiss(brain, 8)
        scalp["eeg"] += scalp["reference"]
    traces += [Trace(labels[source], rate, "uV", (-800, 800), samples) for source, samples in scalp.items()]

    heart, unit = chest.ecg(night, breathing, beats, montage.ecg_rate), _MICROVOLTS[montage.ecg_unit]
    heart = sense(heart + hiss(heart, 15), montage.ecg_rate, 150) / unit
    traces.append(Trace(labels["ecg"], montage.ecg_rate, montage.ecg_unit, (-4000 / unit, 4000 / unit), heart))

    breaths = {"airflow": chest.airflow(breathing), "thorax": chest.belt(breathing, 2.2)}
    breaths["abdomen"] = chest.belt(breathing, 0)
    for source, samples in breaths.items():
        if source in labels:
            sensed = sense(samples + hiss(samples, 0.08), breathing.rate, 1)
            traces.append(Trace(labels[source], breathing.rate, "", (-16, 16), sensed))
    return [*traces, Trace(labels["spo2"], 1, "%", (0, 255), chest.spo2(rng, night))]
