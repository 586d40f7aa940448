"""A cohort as a table with a row per night."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pysleep.cohort import labels
from pysleep.cohort.columns import COLUMNS, FINDINGS, as_text, is_scanned, set_aside, texts
from pysleep.cohort.copies import find_originals, mark_duplicates, tell_of_changed_copies
from pysleep.cohort.discovery import gather
from pysleep.cohort.landmark_store import is_quick_to_read
from pysleep.cohort.people import add_people
from pysleep.cohort.person_ids import add_id_suffix, tell_of_shared_ids
from pysleep.cohort.repairs import tell_repairs
from pysleep.cohort.settings import overrides_by_site
from pysleep.cohort.survey import Survey, survey
from pysleep.cohort.wording import some
from pysleep.errors import InputError, InputWarning
from pysleep.files import user_path
from pysleep.io.channels.montage import UNUSED, check_overrides, choice_names, choose_channels, describe
from pysleep.io.modality import SOURCES, Modality, as_modalities
from pysleep.progress import progress_bar

_VALUE = re.compile(r"[\d.,]+|true|false|yes|no|(ab)?normal", re.IGNORECASE)
_TEXT_COLUMNS = [name for name in COLUMNS if name not in ("path", "age", "hours")]


def scan(
    data: Any,
    metadata: Any = None,
    channels: Mapping[str, Any] | None = None,
    *,
    modalities: Iterable[Modality | str] = (),
    subject: str | None = None,
    subject_pattern: str | None = None,
    id_suffix: str | None = None,
    metadata_key: str | None = None,
    stage_codes: Any = None,
    stage_column: str | Mapping[str, str] | None = None,
    check_scoring: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """List a cohort: a row per night with its subject, its hypnogram, the channels chosen and any problem.

    Args:
        data: A folder, a manifest, a recording, a list of recordings (paths, mne Raw or arrays) or a DataFrame.
        metadata: A sheet or DataFrame about the people or the files, whose columns are joined to the nights.
        channels: Overrides, as {"eeg": "C4 - M1", "ecg": None} or {site: {"eeg": "EEG3"}}. A list, or "all", gives
            several leads.
        modalities: Your own modalities, whose channels are then looked for too.
        subject: The column that names the person, where the file names do not.
        subject_pattern: A regular expression whose first group is the person, in the path below the folder.
        id_suffix: Text to add to every person's id, so that none equals one of another cohort by chance.
        metadata_key: The sheet's column to join by. By default it is found from the values.
        stage_codes: The table for hypnograms of bare integers, such as "nsrr"; or {site: table}.
        stage_column: The column to read in hypnograms that have several; or {site: column}.
        check_scoring: Read every night's hypnogram, where otherwise a large cohort's are sampled.
        progress: Show a bar for a large cohort.

    A night that cannot be used is a row with a `problem`. One with only a `scoring_problem` serves for pretraining.
    """
    wanted = as_modalities(modalities)
    own = choice_names(wanted)[len(SOURCES) :]
    for name in set(own) & {*COLUMNS, "event_file", "paired_events", "stage_start"}:
        raise InputError(f"A modality cannot be called {name}, which is a column of the table of nights.")
    parts = gather(data(modalities=wanted) if isinstance(data, partial) else data)  # the command line defers its scan
    pairings = [pairing for part in parts for pairing in labels.find_annotations(part)]
    folders = [part.folder for part in parts for _ in range(len(part.table))]
    tables = [part.table if is_scanned(part.table) else set_aside(part.table, FINDINGS) for part in parts]
    table = pd.concat(tables, ignore_index=True)

    recordings, held = table["path"].tolist(), labels.take_held_hypnograms(table)
    surveys = _survey_all(recordings, progress)
    is_new = not is_scanned(table)
    originals = find_originals(recordings, surveys, is_new and is_quick_to_read(surveys))  # a split always reads all
    if is_new:
        tell_repairs((repair, InputWarning) for night in surveys for repair in night.repairs)
        tell_of_changed_copies(recordings, surveys, originals)
        table = set_aside(table, _measurements(table, surveys, SOURCES))
    add_people(table, folders, originals, metadata, metadata_key, subject, subject_pattern)
    if is_new:
        tell_of_shared_ids(table)
    if id_suffix:
        add_id_suffix(table, id_suffix)
    table = set_aside(table, _measurements(table, surveys, own))
    _add_channels(table, surveys, channels, wanted)
    labels.add_hypnograms(table, pairings, check_scoring, progress)
    labels.add_stage_settings(table, stage_codes, stage_column)
    labels.check_hypnograms(table, check_scoring, progress)
    if labels.pass_over_event_lists(table, pairings):
        labels.check_hypnograms(table, check_scoring, progress)
    mark_duplicates(table, surveys, progress)

    if isinstance(data, str | Path) and user_path(data).is_dir() and table["problem"].notna().all():
        raise InputError(f"{data}: none of its {len(table)} recordings is usable. The first: {table['problem'][0]}")
    table = table.reindex(columns=[*COLUMNS, *(name for name in table if name not in COLUMNS)])
    for name in _TEXT_COLUMNS:
        table[name] = pd.Series(texts(table, name), dtype=object)
    labels.put_held_hypnograms(table, held)
    return table.set_axis(data.index) if isinstance(data, pd.DataFrame) and len(data) == len(table) else table


def row_overrides(row: Mapping[Any, Any] | pd.Series, modalities: Sequence[Modality] = ()) -> dict[str, str | None]:
    """The channel choices in one row of a scanned table, so that reading uses exactly what the table shows."""
    cells = {name: text for name in choice_names(modalities) if (text := as_text(row.get(name)))}
    return check_overrides(cells, modalities)


def _survey_all(recordings: list[Any], progress: bool) -> list[Survey]:
    surveys = []
    with progress_bar("Scanning", len(recordings), show=progress and len(recordings) > 100) as advance:
        for recording in recordings:
            surveys.append(survey(recording))
            advance()
    return surveys


def _measurements(table: pd.DataFrame, surveys: list[Survey], sources: Sequence[str]) -> list[str]:
    """Columns named like a source that hold values, such as a mean `spo2`, and not channel labels."""
    known = {channel.label for night in surveys for channel in night.channels}
    columns = {source: set(filter(None, texts(table, source))) for source in sources}
    return [
        name for name, cells in columns.items() if cells and all(map(_VALUE.fullmatch, cells)) and not cells & known
    ]


def _add_channels(
    table: pd.DataFrame, surveys: list[Survey], channels: Mapping[str, Any] | None, modalities: Sequence[Modality]
) -> None:
    of_site = overrides_by_site(channels, table["site"].tolist(), modalities)
    given = table.reindex(columns=choice_names(modalities)).to_dict("records")
    rows = [
        _choose(night, row_overrides(cells, modalities) | of_site[site], modalities)
        for night, cells, site in zip(surveys, given, table["site"], strict=True)
    ]
    for name in (*choice_names(modalities), "problem"):
        if name in COLUMNS or any(name in row for row in rows):
            table[name] = pd.Series([row.get(name) for row in rows], table.index, dtype=object)
    table["hours"] = pd.Series([night.seconds for night in surveys], dtype=float) / 3600


def _choose(night: Survey, overrides: dict[str, str | None], modalities: Sequence[Modality]) -> dict[str, str]:
    """One night's cells. Overrides stay in them even if they fail, so that scanning again gives the same."""
    cells = {source: text or UNUSED for source, text in overrides.items()}
    if night.problem:
        return cells | {"problem": night.problem}
    try:
        montage = choose_channels(night.channels, overrides, night.live.__contains__, modalities)
    except InputError as error:
        return cells | {"problem": str(error)}
    if not (chosen := describe(montage, night.channels, modalities)):
        found = some((f"{channel.label} ({float(channel.rate):g} Hz)" for channel in night.channels), 20)
        return cells | {"problem": f"no usable channel among {found}; name them with channels= or modalities="}
    return {source: UNUSED for source in cells} | chosen
