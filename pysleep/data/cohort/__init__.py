"""The steps of `scan`: finding recordings, pairing their scoring, telling people apart and joining sheets."""
