"""What pysleep 0.1.0 stored, as format 2 has it. Nothing here may follow today's defaults.

Format 1 named its modalities and left their meaning to the code. These tables are that meaning, with one addition:
it had no quality rules, and its models get them, since no model should score what is not its signal.
"""

from typing import Any

_CLASSES = {"hybrid": "Hybrid", "omnisleep": "OmniSleep", "sleep2vec": "Sleep2Vec"}
_PLAIN: dict[str, Any] = {"kind": [], "labels": [], "parts": [], "system": "ans", "fast": False}
_PLAIN |= {"band": [None, None], "scale": "spread", "readings": [None, None]}
_FAST: dict[str, dict[str, Any]] = {
    name: {"kind": [name], "quality": quality, "system": "ans" if name == "ecg" else "cns", "fast": True}
    for name, quality in (("eeg", "brain"), ("eog", "brain"), ("emg", "muscle"), ("ecg", "beats"))
}
_FIVE: dict[str, dict[str, Any]] = _FAST | {"resp": {"parts": ["airflow", "thorax", "abdomen"], "quality": "breathing"}}
_NINE: dict[str, dict[str, Any]] = _FAST | {
    "airflow": {"kind": ["airflow"], "quality": "breathing"},
    "belt": {"kind": ["abdomen", "thorax"], "quality": "breathing"},
    "spo2": {"kind": ["spo2"], "scale": [95, 4], "readings": [20, 101], "quality": "saturation"},
    "ibi": {"kind": ["ibi", "ecg"], "scale": [900, 200], "readings": [250, 2500], "quality": "changing"},
    "resp": {"kind": ["abdomen", "thorax", "airflow"], "band": [0.05, 0.8], "quality": "breathing"},
}
# Settings that came later, with the values that give the network of format 1.
_IMPLIED: dict[str, dict[str, Any]] = {"hybrid": {"summaries": "brief", "slow_encoder": "patches", "local_layers": 0}}


def migrate_model(description: dict[str, Any]) -> dict[str, Any]:
    known = _modalities(description["recipe"], description["config"])
    modalities = [known[name] for name in description["modalities"]]
    config = description["config"] | _IMPLIED.get(description["recipe"], {})
    added = {"class": _CLASSES[description["recipe"]], "modalities": modalities, "provenance": None}
    return description | added | {"config": config}


def migrate_run(identity: dict[str, Any]) -> dict[str, Any]:
    """`kept` holds what the call that began the run would settle differently today. It goes on reading the
    epochs that it began with, `unjudged` by quality rules.
    """
    identity = identity | _IMPLIED.get(identity["recipe"], {})
    modalities = list(_modalities(identity["recipe"], identity).values())
    settings = {name: value for name, value in identity.items() if name not in ("recipe", "cohort", "initial_model")}
    # The hybrid recipe has other defaults now, and a run from an initial model took some settings from the cohort.
    differs = identity["recipe"] == "hybrid" or identity["initial_model"]
    kept = {"modalities": modalities, "unjudged": True} | (settings if differs else {})
    return identity | {"class": _CLASSES[identity["recipe"]], "modalities": modalities, "kept": kept}


def _modalities(recipe: str, config: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        name: _PLAIN | own | {"name": name, "rate": config["fast_rate" if name in _FAST else "slow_rate"]}
        for name, own in (_FIVE if recipe == "omnisleep" else _NINE).items()
    }
