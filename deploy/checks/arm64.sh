#!/usr/bin/env bash
# Run the locked arm64 wheels under qemu, compare their posteriors with this machine's, and run a site on them.
# Needs: mmdebstrap qemu-user-static mosquitto mosquitto-clients mbpoll curl
# shellcheck source=deploy/checks/common.sh
source "$(dirname "$0")/common.sh"

uv=$checkout/.tools/bin/uv
unpack_root --variant=extract --arch=arm64 --include=python3,libstdc++6
"$uv" export --quiet --project "$checkout" --frozen --no-dev --extra notify --no-emit-project >"$work/requirements.txt"
"$uv" pip install --quiet --python-platform aarch64-manylinux_2_28 --python-version 3.11 --target "$work/packages" \
    --compile-bytecode -r "$work/requirements.txt"
# A script that Python takes for its own program, so that the daemon's child processes run under qemu too.
arm_python=$work/python
install /dev/stdin "$arm_python" <<SCRIPT
#!/bin/sh
exec env -i OPENBLAS_NUM_THREADS=1 PYTHONHOME="$work/root/usr" PYTHONPATH="$work/packages:$checkout/src" \\
    "$(command -v qemu-aarch64-static)" -L "$work/root" -0 "$arm_python" "$work/root/usr/bin/python3.11" "\$@"
SCRIPT
[[ $("$arm_python" -c 'import platform; print(platform.machine())') == aarch64 ]] || fail "not running on arm64"

start_site
cd "$work/site"
"$agent" predict energy.npz history.csv >here.csv
"$arm_python" -m edge_agent predict energy.npz history.csv >arm.csv
"$arm_python" -m edge_agent train history.csv --target power_kw --out arm.npz >/dev/null
"$agent" predict arm.npz history.csv >arm-trained.csv
"$checkout/.venv/bin/python" - <<'PYTHON'
import pandas as pd

here = pd.read_csv("here.csv").filter(regex=r"^p\d")
for name, allowed in ("arm.csv", 1e-9), ("arm-trained.csv", 1e-3):
    gap = (pd.read_csv(name)[here.columns] - here).abs().max(axis=None, skipna=False)
    print(f"{name}: {len(here)} posteriors, largest difference {gap:.1e}")
    assert gap <= allowed
PYTHON
passed "arm64 predicts and trains as this machine does"

"$agent" import history.csv -c site.toml
"$arm_python" -m edge_agent run -c site.toml 2>"$work/log" &
check_outputs
passed "the daemon on arm64 publishes predictions, serves registers and the page, and notifies"
