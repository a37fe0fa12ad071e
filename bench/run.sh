#!/usr/bin/env bash
# Measures Headrace beside Ray Data and Daft. `bench/run.sh --help` lists the options.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$root/.cache/bench
python=$scratch/venv/bin/python
export PATH=$root/node_modules/.bin:$PATH
export DO_NOT_TRACK=1 DAFT_ANALYTICS_ENABLED=0 RAY_USAGE_STATS_ENABLED=0
# Despite its name, this keeps Ray on 127.0.0.1, and stops it from looking for a public address.
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_PROGRESS_BARS=1

# Mistakes in the options, and --help, come before minutes of installing.
"${PYTHON:-python3}" "$root/bench/peers/options.py" "$@"
case " $* " in *" --help "* | *" -h "*) exit ;; esac
for program in unshare ip ffmpeg; do
  command -v $program > /dev/null || { echo "The benchmark needs Linux, and $program on the PATH." >&2; exit 1; }
done

[ -x "$python" ] || "${PYTHON:-python3}" -m venv "$scratch/venv"
"$python" -m pip install --quiet --disable-pip-version-check --upgrade -r "$root/bench/peers/requirements.txt"
"$python" "$root/bench/peers/prepare.py" "$@"

# A checkout runs its TypeScript source. Users run the build, and so does this copy.
(cd "$root" && npm run --silent build)
rm -rf "$scratch/headrace"
mkdir "$scratch/headrace"
cp -r "$root"/{bin,dist,package.json} "$scratch/headrace"

# Ray listens on every interface, so all engines run where there is only loopback.
isolate=(unshare --net)
[ "$(id -u)" = 0 ] || isolate+=(--map-root-user)
exec "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$python" "$root/bench/peers/main.py" "$@"
