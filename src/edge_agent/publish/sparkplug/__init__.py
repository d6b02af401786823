"""A Sparkplug B 3.0 edge node. Only a site that turns it on imports this, and protobuf with it."""
