#!/bin/sh
# Hash the passwords from the environment, then run the broker. Add a line for each further login.
set -eu
passwords=/mosquitto/data/passwords
umask 077
printf '%s:%s\n' edge-agent "$AGENT_PASSWORD" scada "$SCADA_PASSWORD" >$passwords
mosquitto_passwd -U $passwords
chown -R mosquitto:mosquitto /mosquitto/data
exec mosquitto -c /mosquitto/config/mosquitto.conf
