"""Several leads of one signal travel side by side, under the names `eeg`, `eeg#2`, `eeg#3` and so on."""

from collections.abc import Container


def lead_name(signal: str, lead: int) -> str:
    """`lead` counts from 0."""
    return f"{signal}#{lead + 1}" if lead else signal


def signal_of(name: str) -> str:
    return name.partition("#")[0]


def lead_of(name: str) -> int:
    return int(name.partition("#")[2] or 1) - 1


def leads_in(names: Container[str], signal: str) -> list[str]:
    """The leads of a signal that are among `names`, in order."""
    leads: list[str] = []
    while (name := lead_name(signal, len(leads))) in names:
        leads.append(name)
    return leads
