#!/bin/sh
# Numba reads its cache only from a folder that it can write to, and /dev/shm is one even on a read-only
# file system. Without it the server still starts, but compiles first.
if cache=$(mktemp -d -p /dev/shm) && cp -R /opt/clipsize/compiled/. "$cache"; then
    export NUMBA_CACHE_DIR="$cache"
fi
exec clipsize "$@"
