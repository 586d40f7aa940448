"""Files to arrays: recordings, channel names, hypnograms. No torch."""
