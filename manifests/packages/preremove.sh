#!/bin/sh
# dpkg says "remove" and rpm says 0; anything else is an upgrade. The
# configuration and the journal stay, even on purge: the journal may owe an undo.
set -e
case "$1" in
remove | 0)
	if command -v systemctl >/dev/null; then
		systemctl disable lastcall.service || true
	fi
	if [ -d /run/systemd/system ]; then
		systemctl stop lastcall.service || true
	fi
	;;
esac
