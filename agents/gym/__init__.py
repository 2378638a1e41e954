"""Playing Gymnasium environments, and evolving agents for them."""
