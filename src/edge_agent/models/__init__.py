"""Models of every kind behind one interface, and the model file."""
