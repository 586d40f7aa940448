"""Several leads of one signal travel side by side, under the names `eeg`, `eeg#2`, `eeg#3` and so on."""

from collections.abc import Container


def lead_name(signal: str, lead: int) -> str:
    """`lead` counts from 0."""
    return f"{signal}#{lead + 1}" if lead else signal


def signal_of(lead: str) -> str:
    return lead.partition("#")[0]


def leads_in(names: Container[str], signal: str) -> list[str]:
    """The leads of a signal that are among `names`, in order."""
    leads: list[str] = []
    while (name := lead_name(signal, len(leads))) in names:
        leads.append(name)
    return leads
