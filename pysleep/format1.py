"""What pysleep 0.1.0 stored, as format 2 has it. Nothing here may follow today's defaults.

Format 1 named its modalities and left their meaning to the code. These tables are that meaning.
"""

from typing import Any

_CLASSES = {"hybrid": "Hybrid", "omnisleep": "OmniSleep", "sleep2vec": "Sleep2Vec"}
_PLAIN: dict[str, Any] = {"kind": [], "labels": [], "parts": [], "system": "ans", "fast": False}
_PLAIN |= {"band": [None, None], "scale": "spread", "readings": [None, None]}
_FAST: dict[str, dict[str, Any]] = {
    name: {"kind": [name], "system": "ans" if name == "ecg" else "cns", "fast": True}
    for name in ("eeg", "eog", "emg", "ecg")
}
_FIVE: dict[str, dict[str, Any]] = _FAST | {"resp": {"parts": ["airflow", "thorax", "abdomen"]}}
_NINE: dict[str, dict[str, Any]] = _FAST | {
    "airflow": {"kind": ["airflow"]},
    "belt": {"kind": ["abdomen", "thorax"]},
    "spo2": {"kind": ["spo2"], "scale": [95, 4], "readings": [20, 101]},
    "ibi": {"kind": ["ibi", "ecg"], "scale": [900, 200], "readings": [250, 2500]},
    "resp": {"kind": ["abdomen", "thorax", "airflow"], "band": [0.05, 0.8]},
}


def migrate_model(description: dict[str, Any]) -> dict[str, Any]:
    known = _modalities(description["recipe"], description["config"])
    modalities = [known[name] for name in description["modalities"]]
    return description | {"class": _CLASSES[description["recipe"]], "modalities": modalities}


def migrate_run(identity: dict[str, Any]) -> dict[str, Any]:
    """`kept` holds what the call that began the run would settle differently today."""
    modalities = list(_modalities(identity["recipe"], identity).values())
    settings = {name: value for name, value in identity.items() if name not in ("recipe", "cohort", "initial_model")}
    # A run from an initial model took some settings from the cohort or the size, and not from that model.
    kept = {"modalities": modalities} | (settings if identity["initial_model"] else {})
    return identity | {"class": _CLASSES[identity["recipe"]], "modalities": modalities, "kept": kept}


def _modalities(recipe: str, config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        name: _PLAIN | own | {"name": name, "rate": config["fast_rate" if name in _FAST else "slow_rate"]}
        for name, own in (_FIVE if recipe == "omnisleep" else _NINE).items()
    }
