# shellcheck shell=bash
# What the deployment checks share. They run as root on Debian, after `make setup`, and talk only on loopback.
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
agent=$checkout/.venv/bin/edge-agent
work=$(mktemp -d "${TMPDIR:-/var/tmp}/edge-agent-check.XXXXXX")
chmod 755 "$work"
clean_up() {
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT

passed() { echo "ok: $*"; }

fail() {
    [[ ! -f $work/log ]] || tail -n 20 "$work/log" >&2
    echo "FAILED: $*" >&2
    exit 1
}

wait_for() {
    local deadline=$((SECONDS + 120))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || fail "never true: $*"
        sleep 0.5
    done
}

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

# A Debian root in $work/root, from these options of mmdebstrap. It is kept for later runs; delete it to get updates.
unpack_root() {
    local kept
    kept=${XDG_CACHE_HOME:-$HOME/.cache}/edge-agent-checks/$(cksum <<<"$*" | cut -d' ' -f1).tar
    if [[ ! -f $kept ]]; then
        mmdebstrap --quiet "$@" bookworm "$work/root.tar"
        install -D -m 644 "$work/root.tar" "$kept.$$"
        mv "$kept.$$" "$kept"
    fi
    mkdir "$work/root"
    tar -xf "$kept" --numeric-owner -C "$work/root"
}

# One with Python and these packages, that reaches package indexes as this machine does.
make_root() {
    unpack_root --variant=apt --include="python3-venv,ca-certificates,$1"
    cp /etc/ssl/certs/ca-certificates.crt "$work/root/etc/ssl/certs/"
    cp /etc/hosts "$work/root/etc/"
}

# In $work/site: 20 simulated days in history.csv, two models of them, and the coming lamp hours and prices in plan.csv.
make_models() {
    mkdir -p "$work/site"
    (
        cd "$work/site"
        "$checkout/.venv/bin/python" - <<'PYTHON'
import time
from edge_agent.files.writer import write_table
from edge_agent.simulator.lit import PLANNED, lit_greenhouse
now = time.time() // 900 * 900
with open("history.csv", "w") as history, open("plan.csv", "w") as plan:
    write_table(lit_greenhouse(20, start=now - 20 * 86400, step=300), history)
    write_table(lit_greenhouse(5, start=now - 86400, step=900).select(PLANNED), plan)
PYTHON
        "$agent" train history.csv --target power_kw --out energy.npz
        "$agent" train history.csv --target power_kw --kind outlook --inputs lamps_east,lamps_west --out outlook.npz
    ) >/dev/null
}

# A notification service. Its URL goes to $work/site/notify.txt, and the text of each message to $work/phone.log.
start_phone() {
    PYTHONPATH=$checkout "$checkout/.venv/bin/python" -u - "$work/site/notify.txt" >"$work/phone.log" <<'PYTHON' &
import pathlib, sys
from tests.support import wait_until
from tests.support.phone import Phone
phone = Phone()
pathlib.Path(sys.argv[1]).write_text(phone.url)
while wait_until(lambda: phone.messages, timeout=3600):
    print(phone.messages.pop(0)[1])
PYTHON
    wait_for test -s "$work/site/notify.txt"
}

# A broker on $port, simulated devices, and a site file in $work/site that reads them each second, with every output on.
start_site() {
    make_models
    start_phone
    port=$(free_port) modbus_port=$(free_port) page_port=$(free_port)
    mosquitto -p "$port" &>/dev/null &
    wait_for mosquitto_pub -h 127.0.0.1 -p "$port" -t ready -n
    "$agent" simulate --broker "mqtt://127.0.0.1:$port" --port 0 >"$work/printed.toml" 2>/dev/null &
    wait_for grep -q target "$work/printed.toml"
    sed 's/^period = .*/period = "1s"/; s/^target = .*/file = "energy.npz"/; s/^meter = .*/&\nprice = "spot"/' \
        "$work/printed.toml" >"$work/site/site.toml"
    cat >>"$work/site/site.toml" <<TOML
[models.tomorrow]
kind = "outlook"
file = "outlook.npz"

[plans]
lamps_east = { file = "plan.csv" }
lamps_west = { file = "plan.csv" }
spot = { file = "plan.csv", column = "price" }

[sensors.door]
mqtt = { topic = "silent" }
max_age = "3s"

[alerts]
dead_after = "10s"

[notify]
urls_file = "notify.txt"

[web]
listen = "127.0.0.1:$page_port"

[modbus_server]
listen = "127.0.0.1:$modbus_port"

[modbus_server.registers]
0 = "readings/power_kw"
2 = "demand/limit_kw"
4 = "loads/lamps_west/shed"
6 = "tomorrow/curve/tomorrow/cost"
TOML
}

# The next message on a topic of the site; a retained one doesn't count.
next_message() { mosquitto_sub -h 127.0.0.1 -p "$port" -t "greenhouse/simulated/$1" -R -C 1 -W 10; }

# Succeeds on a new prediction that used every sensor.
predicts() {
    next_message energy/now |
        python3 -c 'import json, sys; made = json.load(sys.stdin); sys.exit(bool(made["missing"]) or not made["posterior"])'
}

# Succeeds if mbpoll reads what MQTT says of the meter and the limit, and advice on the lamps, and tomorrow's cost.
serves_registers() {
    python3 - "$(next_message readings)" "$(next_message demand)" \
        "$(mbpoll -1 -0 -q -B -t 4:float -r 0 -c 4 -p "$modbus_port" 127.0.0.1)" <<'PYTHON'
import json, re, sys
readings, demand = map(json.loads, sys.argv[1:3])
power, limit, shed, cost = map(float, re.findall(r"\]:\s+(\S+)", sys.argv[3]))
assert abs(power - readings["values"]["power_kw"]) < 1e-3 and limit == demand["limit_kw"] and shed in (0, 1) and cost > 0
PYTHON
}

serves_page() {
    for path in "" healthz past.json "ahead.json?model=tomorrow" statement.html; do
        curl --silent --fail --noproxy '*' "http://127.0.0.1:$page_port/$path" || return
    done
}

has_nothing_to_notify() {
    next_message health | python3 -c 'import json, sys; sys.exit(json.load(sys.stdin)["outputs"]["notify"]["depth"])'
}

# The door is silent from the start, so the grower must hear of it once, however often the daemon starts.
check_outputs() {
    local news='^A sensor gives no readings\. No reading from door'
    wait_for predicts
    wait_for serves_registers
    wait_for serves_page
    wait_for grep -qi "$news" "$work/phone.log"
    wait_for has_nothing_to_notify  # A daemon that is killed before it knows of the delivery sends it again.
    [[ $(grep -ci "$news ([^)]*)\." "$work/phone.log") == 1 ]] || fail "not notified exactly once: $(<"$work/phone.log")"
}
