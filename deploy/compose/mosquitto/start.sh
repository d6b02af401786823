#!/bin/sh
# Hash the passwords from the environment, then run the broker. Add a line for each further login.
set -eu
passwords=/mosquitto/data/passwords
umask 077
rm -f $passwords
touch $passwords
mosquitto_passwd -b $passwords edge-agent "$AGENT_PASSWORD"
mosquitto_passwd -b $passwords scada "$SCADA_PASSWORD"
chown -R mosquitto:mosquitto /mosquitto/data
exec mosquitto -c /mosquitto/config/mosquitto.conf
