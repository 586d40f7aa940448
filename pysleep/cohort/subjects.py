"""A subject for every night: one for all nights of a person, and different ones for different people."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

from pysleep.cohort.linking import first_linked
from pysleep.cohort.naming import Name
from pysleep.cohort.wording import some
from pysleep.errors import InputWarning


def guess_subjects(names: Sequence[Name], stems: Sequence[str], originals: Sequence[int]) -> list[str]:
    """The person in each name, as `site:person` where sites number their people independently.

    Two sites do so if they hold different recordings under one file name. Failing that sign, one id is one person
    wherever it is filed. `originals` gives, for each night, the first recording of that night.
    """
    realms = [name.cohort or name.site for name in names]
    people = [name.person.casefold() for name in names]
    distinct = [at for at, original in enumerate(originals) if at == original]

    realms_of_file: dict[tuple[str, str], set[str]] = defaultdict(set)
    for at in distinct:
        realms_of_file[people[at], stems[at].casefold()].add(realms[at])
    independent = {realm for shared in realms_of_file.values() if len(shared) > 1 for realm in shared}
    independent |= {name.cohort for name in names if name.cohort}
    realms_of_person: dict[str, set[str]] = defaultdict(set)
    for at in distinct:
        realms_of_person[people[at]] |= {realms[at]} & independent

    spellings: dict[str, str] = {}
    subjects = []
    for name, realm, person in zip(names, realms, people, strict=True):
        spelling = spellings.setdefault(person, name.person)
        subjects.append(f"{realm}:{spelling}" if len(realms_of_person[person]) > 1 else spelling)
    # A copy under another name shows that both names are one person's.
    return [subjects[first] for first in first_linked(zip(subjects, originals, strict=True))]


def settle_subjects(given: Sequence[str | None], guessed: Sequence[str], names: Sequence[Name]) -> list[str]:
    """The given subjects. A night without one follows the other nights of the person whom its name shows."""
    known = {guess: subject for subject, guess in zip(given, guessed, strict=True) if subject is not None}
    subjects = [subject or known.get(guess, guess) for subject, guess in zip(given, guessed, strict=True)]
    namesakes = sorted(
        (name.person, guess)
        for subject, guess, name in zip(given, guessed, names, strict=True)
        if subject is None and guess not in known and not name.cohort and guess.endswith(f":{name.person}")
    )
    if namesakes:
        warnings.warn(
            f"the same file names occur in several folders and were taken for different people: "
            f"{some((guess for _, guess in namesakes), 4)}. If they are not, give their subject in a manifest.",
            InputWarning,
            stacklevel=2,
        )
    return subjects
