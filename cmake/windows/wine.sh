#!/bin/sh
# Runs a cross-built program. Wine finds the compiler's DLLs and zlib's through WINEPATH, and can only name files in
# other scripts under a UTF-8 locale.
runtime=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-file-name=libstdc++-6.dll)")
export WINEPATH="$runtime;/usr/x86_64-w64-mingw32/lib" WINEDEBUG=-all LC_ALL=C.UTF-8
exec wine "$@"
