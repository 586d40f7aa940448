"""What a channel's label says: its kind and, where it names them, its electrodes.

A label is cut into words, and each rule must match a whole word, so `Pleth` is no leg and `Pulse` no oximetry.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Label:
    kind: str
    words: tuple[str, ...]
    electrodes: tuple[str, ...] = ()
    """None for a label such as `ECG`, one for `C4` or `L Chin`, two for a finished derivation."""

    @property
    def is_silent(self) -> bool:
        """Whether it says nothing of its kind, as `X1` does and `Position` does not."""
        return self.kind == "other" and not any(map(_EXCLUDED.fullmatch, self.words))

    def says(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in self.words)


def _any_of(alternatives: str, around: str = "{}") -> re.Pattern[str]:
    return re.compile(around.format("(?:" + "|".join(alternatives.split()) + ")"))


_SIDE = "l|r|left|right|li|re|links|rechts|gauche|droite?|izq|der|sx|dx|sin"
_SIDED = rf"(?:emg)?(?:{_SIDE}|c)?{{}}(?:{_SIDE}|[cz]|emg)?\d*"

# Words that make a channel something else, whatever sensor it also names.
_EXCLUDED = _any_of(r"""
    off offset imp imped\w* impe ohm \w*qual\w* sqi \w*stat \w*status state batt\w* spare unused
    \w*rate hr hf bpm freq\w* frecuencia \w*frequenz \w*sum summe somme suma somma phase \w*volume? vol tidal
    limit\w* flatten\w* leak\w* fuite \w*co2 \w*c02 capno\w* \w*snor\w* schnarc\w* ronfl\w* ronq\w* russ\w* snurk\w*
    [cabx]?pap\w* bipap cflow cpres\w* mask\w* masque event\w* marker trig\w* env envelope rms power index
    ptt pwa amplitude pos position\w* lage arms? [lr]arm\d* arm\d bras brazo braccio delt\w* fds ext extensor flex\w*
    hand wrist masset\w* bruxi\w* intercost\w* diaph\w* \w*esoph\w* pes acc accel\w* gyro\w* rectal skin body blood art
    thermomet\w* airway po2 paw
    """)

# The first rule that matches any word decides, so the specific come before the general.
_RULES = (
    ("ibi", _any_of(r"ibi rri nni interbeat tachogram\w*")),
    ("ppg", _any_of(r"\w*pleth\w* plet pletis\w* plesmo \w*ppg\d* bvp pulsewave\w* puls(?:kurve|welle) 脉搏波 脈波")),
    (
        "spo2",
        _any_of(
            r"\w*s[ap][o0]2\w* osat o2sat\w* sat sato2 satura\w* saturi\w* sae?ttigung \w*血氧\w* 酸素飽和度 сатурация"
        ),
    ),
    ("ecg", _any_of(r"[lr]?e[ck]g\w{0,5} electrocardio\w* elektrokardio\w* mlii экг\d* 心[电電]\w*")),
    (
        "emg_leg",
        _any_of(
            r"""legs? tib tibial\w* tibia plms? bein beine jambes? piernas? gamba gambe pernas? been ben noga bacak
            limb нога \w*腿\w* \w*下肢\w*""",
            _SIDED,
        ),
    ),
    ("emg_leg", _any_of(r"[lr]at\d? [lr]ta\d? [ds]x\d")),
    (
        "emg_chin",
        _any_of(
            r"""chi+n[a-c]? subm\w* ment mental\w* menton\w* mento kinn? milo\w* mylo\w* barbilla queixo
            haka hage leuka cene jaw broda подбородок \w*[颌颏頤顎]\w*""",
            _SIDED,
        ),
    ),
    ("eog", _any_of(r"[lrhv]?eog\w{0,6} (?:left|right|[lr])?eyes?[lr]? augen? oeil ojo occhio oog эог\d* \w*眼\w*")),
    (
        "thorax",
        _any_of(
            r"""thor\w* tho thx vth chest\w* tora[xck]\w* tor brust\w* borst poitrine pecho ribcage rib gogus klatka
            груд\w* \w*胸\w*""",
            r"(?:rip|resp|effort)?{}\d*",
        ),
    ),
    (
        "abdomen",
        _any_of(
            r"abd\w* vab ad+ome?\w* belly bauch\w* buik buk ventre karin brzuch живот брюш\w* \w*腹\w*",
            r"(?:rip|resp|effort)?{}\d*",
        ),
    ),
    (
        "airflow",
        _any_of(r"""
            \w*flow\d* air\w* newair\d* (?:oro)?nas[ae]l\w* naso\w* nose oral oro can+ul\w* kanu\w* ptaf naf\w* npt?
            nasp\w* th?erm[io]\w* th?erm? \w*fluss\w* flujo fluxo? debit flode lunettes? pneumo?ta\w* поток
            \w*[气気]流\w* \w*鼻\w*
            """),
    ),
)
# Flow worked out from the belts, or measured by a pressure machine, is not the airflow sensor.
_NOT_AIRFLOW = _any_of(r"rip\w* xflow x c")
_PAIRS_OF_WORDS = (
    ("ibi", re.compile(r"\b(r ?r|n ?n|beat) (int\w*|to beat)\b|^r r$")),
    ("ppg", re.compile(r"\bpuls\w* (wave\w*|curve|kurve)\b|\b(onde|courbe) (de )?pouls\b")),
    ("spo2", re.compile(r"\b(s[ap] o2|spo 2|o2 (sat\w*|masimo|nonin|nellcor)|oxygen|oximetry)\b")),
    ("airflow", re.compile(r"^(n ?pres\w*|new a)$")),
    ("emg_chin", re.compile(r"^[12] f$")),  # Nox names its chin electrodes 1, 2 and F
    ("ecg", re.compile(r"^lead (i|ii|iii)$")),
)

_SCALP = r"(?:fp|af|ft|fc|tp|cp|po|[fctpo])(?:z|10|[1-9])"
_HEAD = re.compile(rf"{_SCALP}|[am][12]|e[12]|[lr]oc")
_COMMON = "ref|avg|avr|ave|av|cle|ler|le|gnd"
_HEAD_WORD = re.compile(rf"(?:eeg|eog)?({_HEAD.pattern})({_HEAD.pattern}|{_COMMON})?")
_SYNONYMS = {"a1": "m1", "a2": "m2", "loc": "e1", "roc": "e2"}
_EYES = (
    ("e1", _any_of(r"l left li links g gauche izq sin sx 1", "(?:eog)?{}(?:eog|eye)?")),
    ("e2", _any_of(r"r right re rechts d droite? der dx 2", "(?:eog)?{}(?:eog|eye)?")),
)
_LEAD = r"(?:chi+n|kinn?|menton|ment|emg|e[ck]g)"
_POLE = re.compile(rf"(?:([lrc]|left|right)?{_LEAD})?([lrcz1-3]|(?<=n)[ab]|left|right|l[al]|ra|v[1-6])?")


def channel_kind(label: str) -> str:
    """One of eeg, eog, emg_chin, emg_leg, ecg, airflow, thorax, abdomen, spo2, ibi, ppg, reference and other.

    A label that means different things at different sites, such as `X1` or `RR`, is `other`.
    """
    return parse_label(label).kind


@lru_cache(maxsize=4096)
def parse_label(label: str) -> Label:
    plain = "".join(c for c in unicodedata.normalize("NFKD", label.casefold()) if not unicodedata.combining(c))
    words = tuple(re.findall(r"[^\W_]+", plain))
    head = _head_electrodes(words)
    kind = _kind(words, head)
    if kind in ("ecg", "emg_chin"):
        return Label(kind, words, _poles(plain, words))
    if kind == "eog" and not {"e1", "e2"} & set(head[:1]):
        head = tuple(eye for word in words for eye, side in _EYES if side.fullmatch(word)) + head
    return Label(kind, words, head[:2] if kind in ("eeg", "eog", "reference") else ())


def _kind(words: tuple[str, ...], head: tuple[str, ...]) -> str:
    def says(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, words))

    if says(_EXCLUDED):
        return "other"
    for kind, pattern in _PAIRS_OF_WORDS:
        if pattern.search(" ".join(words)):
            return kind
    for kind, pattern in _RULES:
        if says(pattern):
            return "other" if kind == "airflow" and says(_NOT_AIRFLOW) else kind
    # A type prefix is often false (`EEG Chin1`, `EEG LOC-M2`), so it counts only when nothing else is said.
    if {"e1", "e2"} & set(head):
        return "eog"
    if any(re.fullmatch(_SCALP, electrode) for electrode in head):
        return "eeg"
    if head or words in (("ref",), ("reference",), ("eeg", "ref")):
        return "reference"
    text = " ".join(words)
    if re.fullmatch(r"(psg )?((emg|эмг|肌[电電]) ?[1-3]? ?)+", text):
        return "emg_chin"
    if re.fullmatch(
        r"(psg )?(eeg|ээг|脑电|脳波) ?(ch(an|annel)? ?)?([1-9]|sec\w*|[lr]|left|right|central|frontal|occipital)?", text
    ):
        return "eeg"
    return "other"


def _head_electrodes(words: tuple[str, ...]) -> tuple[str, ...]:
    """The electrodes on the head that a label names, in order. A common reference counts only after one."""
    found: list[str] = []
    for word in words:
        if match := _HEAD_WORD.fullmatch(word):
            found += filter(None, match.groups())
        elif found and re.fullmatch(_COMMON, word):
            found.append(word)
    return tuple(_SYNONYMS.get(name, name) for name in found)


def _poles(text: str, words: tuple[str, ...]) -> tuple[str, ...]:
    """The chin or ECG electrodes in a label: `l` in `L Chin`, `1` and `2` in `Chin1-Chin2`, `+` in `EMG+`."""
    poles = [pole[0] if pole in ("left", "right") else pole for pole in _pole_marks(words)]
    if not poles and text.rstrip().endswith(("+", "-")):
        poles = re.findall(r"[+-](?=-|\s*$)", text)
    # In `EKG2-EKG` and `ECG1-M2` the other end carries no mark, but the label is a derivation all the same.
    if len(poles) == 1 and re.search(r"\d\s*[-:/]\s*(?!ref\b)\w|[-:/]\s*(chin|emg|e[ck]g)", text):
        poles.append("")
    return tuple(poles[:2])


def _pole_marks(words: tuple[str, ...]) -> list[str]:
    matches = filter(None, map(_POLE.fullmatch, words))
    return [mark for match in matches for mark in match.groups() if mark]
