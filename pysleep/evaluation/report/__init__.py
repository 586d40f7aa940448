"""From predictions to metrics, verdicts, figures and the page."""
