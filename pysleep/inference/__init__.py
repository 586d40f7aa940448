"""The model that users hold: embedding, scoring, streaming, saving and loading."""
