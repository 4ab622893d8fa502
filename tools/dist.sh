#!/usr/bin/env bash
# Builds the release files: a static archive for each target, a Debian package
# for each Linux one, and their checksums.
#
#   tools/dist.sh FOLDER [OS/ARCH...]
set -euo pipefail
umask 022

mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
targets=("$@")
(($#)) || targets=({linux,darwin,windows}/{amd64,arm64})
cd "$(dirname "$0")/.."

for tool in tar zip dpkg-deb; do
	command -v $tool >/dev/null || [[ $tool == zip && ${targets[*]} != *windows* ]] ||
		{ echo "dist: $tool is not installed" >&2 && exit 1; }
done

version=$(tools/version.sh)
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# build OS ARCH FILE
build() {
	# shellcheck disable=SC2086 # the flags are a list
	CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build ${BUILD_FLAGS--trimpath} -o "$3" \
		-ldflags="-s -w -X github.com/waypost-mesh/waypost/internal/cli.version=$version" ./cmd/waypost
}

# package ARCH BINARY. No unit is enabled: each needs its tokens first.
package() {
	local root=$work/deb-$1 unit
	install -D "$2" "$root/usr/bin/waypost"
	install -d "$root/DEBIAN" "$root/lib/systemd/system" "$root/usr/share/doc/waypost" "$root/etc/waypost"
	cp -r README.md docs examples deploy "$root/usr/share/doc/waypost"
	cp LICENSE "$root/usr/share/doc/waypost/copyright"
	sed -i 's|/usr/local/bin/waypost|/usr/bin/waypost|' "$root"/usr/share/doc/waypost/deploy/*/*
	for unit in "$root"/usr/share/doc/waypost/deploy/systemd/*.{service,socket}; do
		cp "$unit" "$root/lib/systemd/system"
	done
	install -D -m 644 "$work/bash" "$root/usr/share/bash-completion/completions/waypost"
	install -D -m 644 "$work/zsh" "$root/usr/share/zsh/vendor-completions/_waypost"
	install -D -m 644 "$work/fish" "$root/usr/share/fish/vendor_completions.d/waypost.fish"
	cat >"$root/DEBIAN/control" <<-EOF
		Package: waypost
		Version: ${version//-/\~}
		Architecture: $1
		Maintainer: $(git log -1 --format='%cn <%ce>')
		Section: net
		Priority: optional
		Suggests: nomad, consul
		Description: service networking for Nomad, declared in the job file
		 Upstreams selected by tag, Consul config entries that ship with the job,
		 timeouts, checked Envoy escape hatches and a node resolver.
	EOF
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/waypost_${version}_$1.deb" >/dev/null
}

build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/waypost"
for shell in bash zsh fish; do "$work/waypost" completion $shell >"$work/$shell"; done

rm -f "$out"/waypost_* "$out/SHA256SUMS"
for target in "${targets[@]}"; do
	os=${target%/*} arch=${target#*/}
	name=waypost_${version}_${os}_$arch
	echo "dist: $name" >&2
	mkdir "$work/$name"
	cp -r LICENSE README.md docs examples deploy "$work/$name"
	build "$os" "$arch" "$work/$name/waypost$(GOOS=$os go env GOEXE)"
	if [[ $os == windows ]]; then
		(cd "$work" && zip -qrX "$out/$name.zip" "$name")
	else
		tar -C "$work" --sort=name --owner=0 --group=0 --mtime="@$SOURCE_DATE_EPOCH" -czf "$out/$name.tar.gz" "$name"
	fi
	[[ $os != linux ]] || package "$arch" "$work/$name/waypost"
done
cd "$out" && sha256sum waypost_* >SHA256SUMS
