# Cross-builds for 64-bit ARM Linux with Debian's g++-aarch64-linux-gnu, and runs the tests under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

# The Cortex-A53 has the first version of the architecture, so an instruction from a later one fails the tests.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu)

# Only fmt's headers are used, so the host's package serves. Debian files it under the host's architecture.
file(GLOB host_fmt /usr/lib/*/cmake/fmt)
list(APPEND CMAKE_PREFIX_PATH ${host_fmt})
