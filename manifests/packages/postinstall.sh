#!/bin/sh
# A first install starts nothing, since there is no configuration yet. An upgrade
# restarts a running service, which carries on from its journal.
set -e
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart lastcall.service || echo "lastcall did not restart: see journalctl -u lastcall" >&2
fi
