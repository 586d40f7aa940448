import datetime
import errno
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import edfio
import mne
import numpy as np
import pytest
import wfdb
from filelock import FileLock

from pysleep.cohort.scan import scan
from pysleep.data import cache_entry, night_file
from pysleep.data.cache import cache_info, clear_cache, prepare_cache
from pysleep.data.night_file import read_summary
from pysleep.data.normaliser import affine, make_track
from pysleep.errors import InputError, InputWarning
from pysleep.io.modality import MODALITIES
from pysleep.io.signals import read_signals
from tests.io.physiology import polysomnogram, write_edf

RATES = {"eeg": 100, "eog": 100, "belt": 10, "spo2": 1}


@pytest.fixture
def nights(tmp_path):
    (tmp_path / "psg").mkdir()
    for seed in range(3):
        write_edf(tmp_path / "psg" / f"night{seed}.edf", polysomnogram(60 + 30 * seed, seed))
    return scan(tmp_path / "psg")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def reads(monkeypatch):
    """The recordings that the cache has read."""
    seen = []

    def counted(source, *arguments):
        seen.append(source)
        return read_signals(source, *arguments)

    monkeypatch.setattr(cache_entry, "read_signals", counted)
    return seen


def run_script(tmp_path, code):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, pysleep\nfrom pysleep.data.cache import prepare_cache\n"
        f"nights, rates, cache = pysleep.scan({str(tmp_path / 'psg')!r}), {RATES}, {str(tmp_path / 'cache')!r}\n{code}"
    )
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)


def test_the_cache_holds_what_reading_gives_in_half_precision(nights, cache):
    prepared = pickle.loads(pickle.dumps(prepare_cache(nights, RATES, cache)))
    assert prepared.epochs.tolist() == prepared.usable["eeg"].tolist() == [2, 3, 4]
    assert not prepared.usable["eog"].any()
    assert prepared.failures.empty
    expected, tracks = read_signals(nights["path"][2], RATES), prepared.open(2)
    assert tracks.keys() == expected.signals.keys()
    for name, track in tracks.items():
        fresh = make_track(expected.signals[name], expected.valid[name], MODALITIES[name].scale)
        assert not track.samples.flags.writeable
        np.testing.assert_array_equal(track.samples, fresh.samples.astype(np.float16), strict=True)
        for live in (False, True):
            np.testing.assert_array_equal(affine(track, live), affine(fresh, live))


def test_a_warm_cache_reads_nothing_and_says_nothing(nights, cache, reads, capsys):
    first = prepare_cache(nights, RATES, cache)
    assert f"3 nights in {first.folder}: about 6" in capsys.readouterr().err
    assert 60_000 < cache_info(cache).bytes < 70_000
    again = prepare_cache(nights[::-1], dict(reversed(RATES.items())), cache)
    assert len(reads) == 3
    assert again.keys == first.keys[::-1]
    assert not capsys.readouterr().err


def test_asking_for_a_signal_that_a_night_lacks_shares_its_entry(nights, cache, reads):
    prepare_cache(nights, RATES, cache)
    assert not prepare_cache(nights, RATES | {"emg": 100}, cache).usable["emg"].any()
    assert len(reads) == cache_info(cache).nights == 3


def test_a_rewritten_recording_is_never_stale_even_with_its_size_and_date_restored(nights, cache):
    before, path = prepare_cache(nights, RATES, cache), Path(nights["path"][0])
    state = path.stat()
    write_edf(path, polysomnogram(60, seed=9))
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    after = prepare_cache(nights, RATES, cache)
    assert [old == new for old, new in zip(before.keys, after.keys, strict=True)] == [False, True, True]
    assert cache_info(cache).nights == 3
    with pytest.raises(InputError, match=r"night0\.edf: changed"):
        before.open(0)


def test_a_changed_montage_or_rate_is_never_stale(nights, cache):
    def eeg(nights, rates):
        return prepare_cache(nights, rates, cache).open(0)["eeg"]

    assert eeg(nights, RATES).spread[0] > 2 * eeg(nights.assign(eeg="M1"), RATES).spread[0]
    assert eeg(nights, RATES | {"eeg": 128}).samples.shape == (2, 3840)


def test_a_changed_wfdb_signal_file_is_never_stale(tmp_path, cache):
    samples = np.random.default_rng(0).normal(0, 30, (6000, 1))
    wfdb.write_signals(
        tmp_path / "night", samples, fs=200, kind="physical", formats=["16"], channel_names=["C4-M1"], units=["uV"]
    )
    nights = scan(tmp_path / "night.hea")
    before = prepare_cache(nights, RATES, cache).open(0)["eeg"].spread[0]
    (np.fromfile(tmp_path / "night.dat", "<i2") // 2).tofile(tmp_path / "night.dat")
    assert prepare_cache(nights, RATES, cache).open(0)["eeg"].spread[0] == pytest.approx(before / 2, rel=1e-3)


def test_a_raw_is_known_by_its_content(nights, cache, reads):
    raw = mne.io.read_raw_edf(nights["path"][0], preload=True, verbose="error")
    before = prepare_cache(scan([raw]), RATES, cache)
    assert prepare_cache(scan([raw.copy()]), RATES, cache).keys == before.keys
    assert len(reads) == 1
    raw.apply_function(lambda x: 2 * x, picks=["C4", "M1"])
    after = prepare_cache(scan([raw]), RATES, cache)
    np.testing.assert_allclose(after.open(0)["eeg"].spread, 2 * before.open(0)["eeg"].spread, rtol=1e-5)


def test_keys_survive_moving_the_recordings(nights, tmp_path, cache):
    moved = scan(shutil.copytree(tmp_path / "psg", tmp_path / "moved"))
    assert prepare_cache(moved, RATES, cache).keys == prepare_cache(nights, RATES, cache).keys


@pytest.mark.parametrize("keep", [0, 10, 5000])
def test_a_damaged_entry_is_filled_again(nights, cache, reads, keep):
    first = prepare_cache(nights, RATES, cache)
    os.truncate(first.files[1], keep)
    assert prepare_cache(nights, RATES, cache).open(1)["eeg"].samples.shape == (3, 3000)
    assert reads[3:] == [nights["path"][1]]


def test_no_changed_bit_of_a_header_goes_unseen(nights, cache):
    file = Path(prepare_cache(nights[:1], RATES, cache).files[0])
    whole = file.read_bytes()
    for at in range(whole.index(b"\0")):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert read_summary(file) is None


def test_bad_nights_are_listed_with_their_causes_in_one_warning(nights, tmp_path, cache):
    folder = tmp_path / "psg"
    (folder / "page.edf").write_text("<html>")
    write_edf(folder / "flat.edf", {"C4-M1": (np.zeros(6000), 100, "uV", (-500, 500))})
    write_edf(folder / "heart.edf", {"ECG": polysomnogram(60)["ECG"]})
    nights = scan(folder)
    (folder / "night0.edf").unlink()
    (folder / "night1.edf").write_bytes(b"overwritten since the scan")
    with pytest.warns(InputWarning, match="5 of 6 nights were left out") as caught:
        prepared = prepare_cache(nights, RATES, cache)
    assert len(caught) == 1
    assert prepared.nights["path"].to_dict() == {0: str(folder / "night2.edf")}
    problems = {Path(path).stem: problem for path, problem in prepared.failures.itertuples(index=False)}
    assert all(name in str(caught[0].message) for name in problems)
    assert "No such file" in problems["night0"]
    assert "no channel for any of eeg" in problems["heart"]
    assert "no valid epoch" in problems["flat"]
    assert "EDF" in problems["night1"] and "EDF" in problems["page"]


def test_nothing_usable_is_one_error(nights, cache):
    with pytest.raises(InputError, match=r"None of the 3 nights is usable.\n.*night0\.edf: no channel for any of emg"):
        prepare_cache(nights, {"emg": 100}, cache)


def test_free_space_is_checked_first(nights, cache, reads, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=50_000))
    with pytest.raises(InputError, match=r"needs 6\d.\d kB more .* 50.0 kB free"):
        prepare_cache(nights, RATES, cache)
    assert not reads


def test_a_full_disk_loses_nothing_finished(nights, cache, reads, monkeypatch):
    def fail_on_the_third_night(samples):
        if len(samples) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        return samples.astype(np.float16)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left on device"):
        patch.setattr(night_file, "to_half", fail_on_the_third_night)
        prepare_cache(nights, RATES, cache)
    assert not list(cache.rglob("*.partial"))
    assert len(prepare_cache(nights, RATES, cache).nights) == 3
    assert reads[3:] == [nights["path"][2]]


def test_a_kill_loses_nothing_finished(nights, tmp_path, cache, reads):
    killed = run_script(
        tmp_path,
        "from pysleep.data import night_file\ncast = night_file.to_half\n"
        "night_file.to_half = lambda x: os.kill(os.getpid(), 9) if x.shape == (4, 3000) else cast(x)\n"
        "prepare_cache(nights, rates, cache)",
    )
    assert killed.returncode == -9
    assert len(list(cache.rglob("*.partial"))) == 1
    assert len(prepare_cache(nights, RATES, cache).nights) == 3
    assert reads == [nights["path"][2]]
    assert not list(cache.rglob("*.partial"))


def test_a_repair_that_many_nights_need_is_one_warning(nights, cache):
    for path in nights["path"]:
        os.truncate(path, Path(path).stat().st_size - 100)
    with pytest.warns(InputWarning, match=r"night0\.edf: .*in 2 more: night1\.edf, night2\.edf") as caught:
        prepare_cache(nights, RATES, cache)
    assert len(caught) == 1


def test_workers_need_no_main_guard_and_their_warnings_arrive(nights, tmp_path, cache, reads):
    path = nights["path"][2]
    os.truncate(path, Path(path).stat().st_size - 100)
    run = run_script(tmp_path, "print('start')\nprint(prepare_cache(nights, rates, cache, workers=2).epochs)")
    assert run.stdout == "start\n[2 3 3]\n"
    assert f"InputWarning: {path}" in run.stderr.partition("Caching 3 nights")[2]
    prepare_cache(nights, RATES, cache)
    assert not reads


def test_a_night_that_another_process_is_filling_is_waited_for_and_not_read_twice(nights, cache, reads):
    file = Path(prepare_cache(nights[:1], RATES, cache).files[0])
    finished = file.rename(cache / "aside")
    locked = threading.Event()

    def fill_slowly():
        with FileLock(file.with_suffix(".lock")):
            locked.set()
            time.sleep(0.5)
            finished.rename(file)

    other = threading.Thread(target=fill_slowly)
    other.start()
    locked.wait()
    assert prepare_cache(nights, RATES, cache).epochs.tolist() == [2, 3, 4]
    other.join()
    assert reads == nights["path"].tolist()


def test_the_cache_is_private_and_holds_no_patient_fields_or_file_names(tmp_path, cache):
    patient = edfio.Patient(code="MRN77123", name="Surname_Given", birthdate=datetime.date(1961, 5, 2))
    path = write_edf(tmp_path / "Surname.edf", polysomnogram(60), patient=patient)
    folder = prepare_cache(scan(path), RATES, cache).folder
    assert [each for each in (folder, *folder.iterdir()) if each.stat().st_mode & 0o077] == []
    written = b"".join(each.name.encode() + each.read_bytes() for each in folder.iterdir())
    assert len(written) > 10_000
    assert not any(text in written for text in (b"MRN77123", b"Surname", b"MAY-1961"))


def test_clearing_removes_only_what_the_cache_wrote(nights, tmp_path):
    prepared = prepare_cache(nights, RATES, tmp_path / "psg")
    (prepared.folder / "my.night").write_text("mine")
    held = cache_info(tmp_path / "psg")
    assert clear_cache(tmp_path / "psg") == held
    assert (held.nights, cache_info(tmp_path / "psg").bytes) == (3, 0)
    left = sorted(path.name for path in (tmp_path / "psg").rglob("*.*"))
    assert left == ["my.night", "night0.edf", "night1.edf", "night2.edf"]
    with pytest.raises(InputError, match="cleared"):
        prepared.open(0)


def test_the_default_folder_follows_the_environment(nights, cache, monkeypatch):
    monkeypatch.setenv("PYSLEEP_CACHE", str(cache))
    assert clear_cache().nights == 0
    assert prepare_cache(nights, RATES).folder.parent == cache


def test_a_file_in_the_folders_place_is_bad_input(nights, cache):
    cache.write_text("mine")
    with pytest.raises(InputError, match="Cannot write the cache"):
        prepare_cache(nights, RATES, cache)


@pytest.mark.parametrize("silently", [False, True])
@pytest.mark.parametrize("place", [0.3, 0.999])
def test_a_flipped_bit_is_found_and_the_night_is_filled_again(nights, cache, place, silently):
    file = Path(prepare_cache(nights[:1], RATES, cache).files[0])
    expected, status = np.array(prepare_cache(nights[:1], RATES, cache).open(0)["eeg"].samples), file.stat()
    whole = file.read_bytes()
    damaged = bytearray(whole)
    damaged[int(place * len(whole))] ^= 64
    file.write_bytes(damaged)
    if silently:  # as a failing disk does it
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    prepared = prepare_cache(nights[:1], RATES, cache)
    np.testing.assert_array_equal((prepared.read if silently else prepared.open)(0)["eeg"].samples, expected)
    assert file.read_bytes()[len(whole) // 4 :] == whole[len(whole) // 4 :]
