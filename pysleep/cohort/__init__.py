"""Cohorts: finding recordings, pairing their hypnograms, telling people apart, joining sheets, and splitting."""
