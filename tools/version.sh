#!/usr/bin/env bash
# Prints the checkout's version: its tag without the v, or else one that sorts
# before any release and names the commit.
set -euo pipefail
cd "$(dirname "$0")/.."

if tag=$(git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null); then
	echo "${tag#v}"
elif commit=$(TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=%cd.%h 2>/dev/null); then
	echo "0.0.0-$commit"
else
	echo 0.0.0
fi
