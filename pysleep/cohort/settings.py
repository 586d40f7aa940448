"""Arguments of `scan` that may differ by site."""

from collections.abc import Mapping, Sequence
from typing import Any

from pysleep.cohort.wording import some
from pysleep.errors import InputError
from pysleep.io.channels.montage import check_overrides
from pysleep.io.modality import Modality


def overrides_by_site(
    channels: Mapping[str, Any] | None, sites: Sequence[str], modalities: Sequence[Modality]
) -> dict[str, dict[str, str | None]]:
    """Each site's overrides from {source: label} for all sites, {site: {source: label}}, or a mixture."""
    if not isinstance(channels, Mapping | None):
        raise InputError(f"channels is {channels!r}; give {{source: label}} or {{site: {{source: label}}}}")
    entries = dict(channels or {})
    own = {
        str(site): check_overrides(value, modalities) for site, value in entries.items() if isinstance(value, Mapping)
    }
    common = check_overrides({source: value for source, value in entries.items() if str(source) not in own}, modalities)
    return {site: common | (chosen or {}) for site, chosen in _by_site(own, sites, "channels").items()}


def values_by_site(value: Any, sites: Sequence[str], argument: str) -> dict[str, Any]:
    """Each site's value from one for all, or from {site: value}. A mapping that names no site is itself a value."""
    if isinstance(value, Mapping) and any(_is_within(site, str(name)) for name in value for site in set(sites)):
        return _by_site(value, sites, argument)
    return dict.fromkeys(sites, value)


def _by_site(values: Mapping[str, Any], sites: Sequence[str], argument: str) -> dict[str, Any]:
    found = dict.fromkeys(sites)
    for name in sorted(values, key=lambda name: len(str(name))):  # isruc/subgroup1 comes after isruc, and wins
        within = [site for site in found if _is_within(site, str(name))]
        if not within:
            raise InputError(f"{argument}: there is no site {name!r}; the sites are {some(sorted(found), 12)}")
        found |= dict.fromkeys(within, values[name])
    return found


def _is_within(site: str, name: str) -> bool:
    return f"{site}/".casefold().startswith(f"{name}/".casefold())
