# shellcheck shell=bash
# The core's tests on aarch64, for NEON, and on s390x, which is big-endian. Each of the three
# machines also reads the packets of the others.
need_packages qemu-user gcc-{aarch64,s390x}-linux-gnu libc6-dev-{arm64,s390x}-cross
need_targets {aarch64,s390x}-unknown-linux-gnu
for arch in aarch64 s390x; do
    export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER=$arch-linux-gnu-gcc"
    export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_RUNNER=qemu-$arch -L /usr/$arch-linux-gnu"
done
export BATCHWIRE_EXCHANGE=$PWD/target/exchange
rm -rf "$BATCHWIRE_EXCHANGE"
mkdir -p "$BATCHWIRE_EXCHANGE"

# emulated ARCH OPTION...: these stay at level 2, since any less costs more under QEMU than it saves.
emulated() {
    cargo test --quiet --locked --package=batchwire-{core,core-tests,syn} --features batchwire-core/serde \
        --target "$1-unknown-linux-gnu" "${@:2}" -- --nocapture
}

# Each run of the test `exchange` leaves its packets, and reads all that are there.
in_workspace test --quiet --test exchange
emulated aarch64 --tests
{
    emulated s390x --tests
    emulated aarch64 --test exchange
    in_workspace test --quiet --test exchange -- --nocapture
} | tee target/exchange.log
(($(grep -c 'read the packets of' target/exchange.log) == 9))
