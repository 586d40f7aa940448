"""From labels to kinds of signal, and the choice among a recording's leads."""
