# shellcheck shell=bash
# The core's tests on aarch64, for NEON, and on s390x, which is big-endian. Then each of the three
# machines reads the packets of the others.
need_packages qemu-user gcc-{aarch64,s390x}-linux-gnu libc6-dev-{arm64,s390x}-cross
need_targets {aarch64,s390x}-unknown-linux-gnu
for arch in aarch64 s390x; do
    export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER=$arch-linux-gnu-gcc"
    export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_RUNNER=qemu-$arch -L /usr/$arch-linux-gnu"
done
export BATCHWIRE_EXCHANGE=$PWD/target/exchange
rm -rf "$BATCHWIRE_EXCHANGE"
mkdir -p "$BATCHWIRE_EXCHANGE"

test_core=(cargo test --quiet --locked --package=batchwire-{core,core-tests,syn} --features batchwire-core/serde)
emulated=({aarch64,s390x}-unknown-linux-gnu)

exchange_on_host() {
    in_workspace test --quiet --test exchange -- --nocapture
}

exchange_on_host
for target in "${emulated[@]}"; do
    "${test_core[@]}" --target "$target" --tests
done
{
    exchange_on_host
    for target in "${emulated[@]}"; do
        "${test_core[@]}" --target "$target" --test exchange -- --nocapture
    done
} | tee target/exchange.log
(($(grep -c 'read the packets of' target/exchange.log) == 9))
