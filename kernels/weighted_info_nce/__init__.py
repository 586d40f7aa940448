"""InfoNCE that never stores its logits. Start at `layout`."""
