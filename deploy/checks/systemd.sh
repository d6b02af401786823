#!/usr/bin/env bash
# Install, reload, freeze and upgrade the service under a real systemd, in a container.
# Needs: mmdebstrap systemd-container mosquitto mosquitto-clients mbpoll curl
# shellcheck source=deploy/checks/common.sh
source "$(dirname "$0")/common.sh"

make_root systemd,systemd-sysv,dbus,procps
mkdir "$work/root/checkout"
(cd "$checkout" && cp -r pyproject.toml uv.lock README.md src config deploy "$work/root/checkout")
start_site
# The container shares this machine's network, where the default port may be a real broker's.
sed -i "s/127.0.0.1:1883/127.0.0.1:$port/" "$work/root/checkout/src/edge_agent/sources/site.toml"
grep -q "^url = .*:$port" "$work/root/checkout/src/edge_agent/sources/site.toml" || fail "the first site file's broker"

# Without a systemd on the host, nspawn needs a control group of its own.
groups=()
while read -r hierarchy controller; do
    groups+=("$hierarchy$(sed -n "s/^[0-9]*:$controller://p" /proc/self/cgroup)/edge-agent-check-$$")
done < <(findmnt -nl -t cgroup2 -o TARGET; findmnt -nl -O name=systemd -o TARGET | sed 's/$/ name=systemd/')
mkdir "${groups[@]}"
(
    for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
    exec systemd-nspawn --quiet --register=no --keep-unit --console=passive --resolv-conf=copy-host -D "$work/root" -b
) &>"$work/boot.log" &
nspawn=$!
trap 'clean_up; find "${groups[@]}" -depth -type d -delete' EXIT
inside() {
    nsenter --target "$(pgrep -P $nspawn -x systemd)" --all \
        env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt "$@"
}
property() { inside systemctl show --value -p "$1" edge-agent; }
wait_for inside systemctl is-active multi-user.target

inside /checkout/deploy/install.sh
[[ $(inside ps -o user:20= -p "$(property MainPID)") == edge-agent ]] || fail "the service's user"
passed "a first install runs and ticks, unprivileged"

pid=$(property MainPID)
cp "$work/site/"* "$work/root/etc/edge-agent/"
inside runuser -u edge-agent -- edge-agent import /etc/edge-agent/history.csv -c /etc/edge-agent/site.toml
inside systemctl reload edge-agent
check_outputs
[[ $(property MainPID) == "$pid" ]] || fail "the reload restarted the daemon"
passed "a reload takes up a new site file, and MQTT, registers, notifications and the page all work"

inside kill -STOP "$pid"
has_restarted() { [[ $(property NRestarts) == 1 ]]; }
wait_for has_restarted
check_outputs
inside journalctl -u edge-agent --grep 'Watchdog timeout' >/dev/null || fail "no watchdog in the journal"
passed "the watchdog restarts a frozen daemon, and every output resumes"

release() { readlink "$work/root/opt/edge-agent/current"; }
first=$(release)
upgrade_is_undone() {
    local file=$work/root/checkout/src/edge_agent/$1
    cp "$file" "$work/sound.py"
    sed -i "$2" "$file"
    ! cmp -s "$file" "$work/sound.py" || fail "could not break $1"
    ! inside /checkout/deploy/install.sh || fail "a broken upgrade was accepted"
    cp "$work/sound.py" "$file"
    [[ $(release) == "$first" ]] || fail "the broken release stayed"
    wait_for predicts
}
upgrade_is_undone site.py 's/^    mqtt: /    broker: /'
passed "an upgrade that fails check is undone"
upgrade_is_undone daemon/service.py 's/if due <= now:/if False:/'
passed "an upgrade that never ticks is undone"

first_row() { inside runuser -u edge-agent -- edge-agent export -c /etc/edge-agent/site.toml | sed -n '2s/,.*//p'; }
oldest=$(first_row)
inside /checkout/deploy/install.sh
[[ $(release) != "$first" && $oldest && $(first_row) == "$oldest" ]] || fail "the upgrade, or the history after it"
cmp "$work/site/site.toml" "$work/root/etc/edge-agent/site.toml"
check_outputs
passed "a sound upgrade keeps the site file and the history, and no restart repeated the alert"

sed -i 's/^file = .*/target = "power_kw"/' "$work/root/etc/edge-agent/site.toml"
inside systemctl restart edge-agent
wait_for test -f "$work/root/var/lib/edge-agent/models/energy.npz"
wait_for test -f "$work/root/var/lib/edge-agent/models/tomorrow.npz"
check_outputs
passed "the site trains its own models inside the unit's sandbox"
