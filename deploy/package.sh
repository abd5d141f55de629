#!/usr/bin/env bash
# Builds a static worker binary, a tarball and a .deb for this machine's architecture.
#
#   deploy/package.sh [VERSION]
#
# VERSION, such as v1.2.3, defaults to the commit's tag, or else to its time and hash.
# The files go to $DIST, by default dist/. It needs Go, a C compiler, a static libc and dpkg-deb.
set -euo pipefail
umask 022
root=$(cd "$(dirname "$0")/.." && pwd)
dist=$(realpath -m "${DIST:-$root/dist}")
cd "$root"

# Debian already has a package called worker.
name=messenger

main() {
	version=${1:-$(version_of_commit)}
	version=${version#v}
	[[ $version =~ ^[0-9]([A-Za-z0-9.+-]*[A-Za-z0-9])?$ ]] || fail "\"$version\" is not a version; give one such as v1.2.3"
	command -v dpkg-deb >/dev/null || fail "dpkg-deb is missing; install dpkg"

	stage=$(mktemp -d)
	trap 'rm -rf "$stage"' EXIT
	mkdir -p "$dist"
	build_binary
	build_tarball
	build_deb
}

version_of_commit() {
	git describe --tags --exact-match 2>/dev/null ||
		TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=0.0.0-%cd-%h 2>/dev/null ||
		fail "there is no git history to take a version from; give one such as v1.2.3"
}

# The tags leave out all that a static libc would load at run time.
build_binary() {
	CGO_ENABLED=1 go build -trimpath -tags sqlite_omit_load_extension,netgo,osusergo \
		-ldflags "-s -w -linkmode external -extldflags -static -X $(go list -m)/internal/version.release=v$version" \
		-o "$dist/worker" ./cmd/worker
	for shell in bash zsh fish; do
		"$dist/worker" completion "$shell" >"$stage/worker.$shell"
	done
	echo "$dist/worker"
}

build_tarball() {
	local folder
	folder=${name}_${version}_linux_$(go env GOARCH)
	install -D -m 755 -t "$stage/$folder" "$dist/worker"
	install -D -m 644 -t "$stage/$folder" LICENSE
	install -D -m 644 -t "$stage/$folder/docs" docs/*
	install -D -m 644 -t "$stage/$folder/completions" "$stage"/worker.*
	tar -C "$stage" --owner=0 --group=0 --numeric-owner --sort=name -czf "$dist/$folder.tar.gz" "$folder"
	echo "$dist/$folder.tar.gz"
}

build_deb() {
	local tree=$stage/deb architecture
	architecture=$(dpkg --print-architecture)
	install -D -m 755 "$dist/worker" "$tree/usr/bin/worker"
	install -D -m 644 deploy/worker.service "$tree/lib/systemd/system/worker.service"
	install -D -m 644 deploy/debian/config.yaml "$tree/etc/worker/config.yaml"
	install -D -m 644 "$stage/worker.bash" "$tree/usr/share/bash-completion/completions/worker"
	install -D -m 644 "$stage/worker.zsh" "$tree/usr/share/zsh/vendor-completions/_worker"
	install -D -m 644 "$stage/worker.fish" "$tree/usr/share/fish/vendor_completions.d/worker.fish"
	install -D -m 644 LICENSE "$tree/usr/share/doc/$name/copyright"
	install -D -m 644 -t "$tree/usr/share/doc/$name" docs/*

	install -D -m 755 -t "$tree/DEBIAN" deploy/debian/{postinst,prerm,postrm}
	echo /etc/worker/config.yaml >"$tree/DEBIAN/conffiles"
	(cd "$tree" && find usr lib -type f -exec md5sum {} +) >"$tree/DEBIAN/md5sums"
	# With a tilde, 1.0.0-rc1 sorts before 1.0.0.
	cat - deploy/debian/control >"$tree/DEBIAN/control" <<-END
		Package: $name
		Version: ${version//-/\~}
		Architecture: $architecture
		Installed-Size: $(du -sk "$tree" | cut -f1)
	END
	dpkg-deb --root-owner-group -Zgzip --build "$tree" "$dist/${name}_${version}_$architecture.deb" >/dev/null
	echo "$dist/${name}_${version}_$architecture.deb"
}

fail() {
	echo "package.sh: $1" >&2
	exit 1
}

main "$@"
