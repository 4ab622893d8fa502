#!/usr/bin/env bash
# Installs Debian packages, as root, and leaves their services off: Docker's
# would change this machine's firewall, and unbound's its resolver.
set -euo pipefail

policy=/usr/sbin/policy-rc.d
saved=$policy.before-waypost

restore_policy() {
	rm -f "$policy"
	if [[ -e $saved ]]; then mv "$saved" "$policy"; fi
}

enabled_units() {
	command -v systemctl >/dev/null || return 0
	systemctl list-unit-files --state=enabled --no-legend 'docker.*' 'containerd.*' 'unbound*' | cut -d' ' -f1 | sort || true
}

if [[ -e $policy && ! -e $saved ]]; then mv "$policy" "$saved"; fi
trap restore_policy EXIT
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod 755 "$policy"

before=$(enabled_units)
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@"

# The policy holds for now; this holds after the next boot.
comm -13 <(echo "$before") <(enabled_units) | xargs -r systemctl disable
