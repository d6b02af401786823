"""Broker settings, and the one supervised connection that sensors and outputs share."""
