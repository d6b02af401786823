#!/usr/bin/env bash
# Show the daemon to a real Home Assistant. It downloads about 150 MB, so CI doesn't run it.
# Needs: mosquitto mosquitto-clients, and Python 3.14 as python3.14 or in HASS_PYTHON
# shellcheck source=deploy/checks/common.sh
source "$(dirname "$0")/common.sh"

uv=$checkout/.tools/bin/uv
"$uv" venv --quiet --no-project --no-python-downloads --python "${HASS_PYTHON:-python3.14}" "$work/hass"
"$uv" pip install --quiet --python "$work/hass" homeassistant==2026.12.4 paho-mqtt ifaddr aiohasupervisor

make_models
port=$(free_port)
mosquitto -p "$port" &>/dev/null &
meter='{"kwh": 1234.5, "kw": 12.5, "volts": 231, "lamps": 1, "off": 0}'
wait_for mosquitto_pub -h 127.0.0.1 -p "$port" -t meter -r -m "$meter"
cat >"$work/site/site.toml" <<TOML
[site]
name = "north"
period = "2s"

[mqtt]
url = "mqtt://127.0.0.1:$port"
keepalive = "10m"  # The frozen daemon below must stay online while Home Assistant starts.

[sensors]
counter = { mqtt = { topic = "meter", path = "kwh" }, unit = "kWh" }
power_kw = { mqtt = { topic = "meter", path = "kw" } }
mains = { mqtt = { topic = "meter", path = "volts" }, unit = "V" }
lamps = { mqtt = { topic = "meter", path = "lamps" } }
lamps_east = { mqtt = { topic = "meter", path = "off" } }
lamps_west = { mqtt = { topic = "meter", path = "off" } }

[loads.lamps]
shed = 1
kw = 9

[models.energy]
target = "power_kw"

[models.tomorrow]
kind = "outlook"
file = "outlook.npz"

[plans]
lamps_east = { file = "plan.csv" }
lamps_west = { file = "plan.csv" }
spot = { file = "plan.csv", column = "price" }

[tariff]
meter = "power_kw"
limit = 3
price = "spot"
demand_charge = 9.5
currency = "EUR"

[homeassistant]
TOML
"$agent" run -c "$work/site/site.toml" 2>"$work/log" &
daemon=$!
while sleep 1; do mosquitto_pub -h 127.0.0.1 -p "$port" -t meter -m "$meter"; done &

hass() { "$work/hass/bin/python" "$checkout/deploy/checks/in_homeassistant.py" "$1" "$port" "$work/$1"; }

hass live || fail "Home Assistant and a running daemon"
passed "the kWh counter is an energy source, the lamps are a device, costs are money, and every entity is accepted"

# A frozen daemon still says `online`, and its last messages stay on the broker. They expire after three periods.
kill -STOP $daemon
sleep 7
result=0
hass expired || result=$?
kill -CONT $daemon
((result == 0)) || fail "Home Assistant and expired messages"
passed "an expired message is not shown as live"
