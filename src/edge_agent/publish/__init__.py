"""From a tick to the broker: plain JSON, scalars, Home Assistant and Sparkplug B."""
