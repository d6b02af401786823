#!/usr/bin/env bash
# Build the image with buildah on a Debian base made here, and run it read-only.
# Needs: mmdebstrap buildah mosquitto mosquitto-clients mbpoll curl
# shellcheck source=deploy/checks/common.sh
source "$(dirname "$0")/common.sh"

export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }

make_root tzdata
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/root" /
buildah config --env PATH=/usr/sbin:/usr/bin --env SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt "$base"
buildah commit --quiet --rm "$base" localhost/base >/dev/null
buildah bud --quiet --format docker --build-arg BASE=localhost/base -t localhost/edge-agent "$checkout" >/dev/null
passed "the image builds"

start_site
container=$(buildah from localhost/edge-agent)
root=$(buildah mount "$container")
mounts=()
for file in site.toml energy.npz outlook.npz plan.csv notify.txt history.csv; do
    touch "$root/site/$file"
    mounts+=(-v "$work/site/$file:/site/$file:ro")
done
inside() { buildah run "${mounts[@]}" "$container" -- "$@"; }
from_image() { buildah inspect --type image --format "{{range $1}}{{.}} {{end}}" localhost/edge-agent; }
read -ra start <<<"$(from_image .Docker.Config.Entrypoint) $(from_image .Docker.Config.Cmd)"
read -ra health_check <<<"$(from_image .Docker.Config.Healthcheck.Test | cut -d' ' -f2-)"

inside true
touch "$work/started"
inside edge-agent import history.csv -c site.toml
inside "${start[@]}" 2>"$work/log" &
wait_for predicts
daemon=$(pgrep -u 10001 -x edge-agent) || fail "the daemon doesn't run as user 10001"
trap 'kill -KILL $daemon 2>/dev/null || true; clean_up' EXIT
check_outputs
passed "as a non-root user, it publishes predictions, serves registers and the page, and notifies"

inside "${health_check[@]}" >/dev/null || fail "the health check of a ticking daemon"
kill -STOP "$daemon"
! inside "${health_check[@]}" 2>/dev/null || fail "the health check passed a frozen daemon"
kill -CONT "$daemon"
passed "the health check fails when ticks stop"

written=$(find "$root" -xdev -user 10001 -newer "$work/started")
[[ -z $written && -n $(inside ls /site/state) ]] || fail "it wrote outside its volume: $written"
passed "it writes only to its state volume"
