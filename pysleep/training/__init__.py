"""One loop for every recipe and for fine-tuning."""
