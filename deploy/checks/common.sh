# shellcheck shell=bash
# What the deployment checks share. They run as root on Debian, after `make setup`, and talk only on loopback.
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
agent=$checkout/.venv/bin/edge-agent
work=$(mktemp -d /var/tmp/edge-agent-check.XXXXXX)
chmod 755 "$work"
clean_up() {
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT

passed() { echo "ok: $*"; }

fail() {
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

# A Debian root in $work/root, with these packages, that reaches package indexes as this machine does.
make_root() {
    mmdebstrap --quiet --variant=apt --include="python3-venv,ca-certificates,$1" bookworm "$work/root"
    cp /etc/ssl/certs/ca-certificates.crt "$work/root/etc/ssl/certs/"
    cp /etc/hosts "$work/root/etc/"
}

# Simulated rows in $work/site/history.csv, and a model of them in $work/site/energy.npz.
make_model() {
    mkdir -p "$work/site"
    "$checkout/.venv/bin/python" - >"$work/site/history.csv" <<'PYTHON'
import sys
from edge_agent.files.writer import write_table
from edge_agent.simulator.greenhouse import simulate
write_table(simulate(20, step=300), sys.stdout)
PYTHON
    "$agent" train "$work/site/history.csv" --target power_kw --out "$work/site/energy.npz" >/dev/null
}

# A broker on $port, simulated devices, and a site file in $work/site that reads them each second.
start_site() {
    make_model
    port=$(free_port)
    mosquitto -p "$port" &>/dev/null &
    wait_for mosquitto_pub -h 127.0.0.1 -p "$port" -t ready -n
    "$agent" simulate --broker "mqtt://127.0.0.1:$port" --port 0 >"$work/printed.toml" 2>/dev/null &
    wait_for grep -q target "$work/printed.toml"
    sed 's/^period = .*/period = "1s"/; s/^target = .*/file = "energy.npz"/' "$work/printed.toml" >"$work/site/site.toml"
}

# Succeeds on a new prediction that used every sensor; a retained one doesn't count.
predicts() {
    mosquitto_sub -h 127.0.0.1 -p "$port" -t greenhouse/simulated/energy/now -R -C 1 -W 10 |
        python3 -c 'import json, sys; made = json.load(sys.stdin); sys.exit(bool(made["missing"]) or not made["posterior"])'
}
