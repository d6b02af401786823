"""A greenhouse that speaks Modbus and MQTT, and the demo and replays built on it."""
