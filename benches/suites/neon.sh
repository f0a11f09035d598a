# shellcheck shell=bash
# Instructions on aarch64, counted under QEMU. The peer is the liblz4 that the codec's suite links.
need_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
target=aarch64-unknown-linux-gnu
need_targets $target
need_recordings
built=target/$target/release
cargo build --quiet --locked --release --package batchwire-core --features std --target $target
lz4_sys=$(cargo metadata --locked --format-version 1 | grep -o '"[^"]*/lz4-sys-[^"/]*/Cargo.toml"' | tr -d '"')
aarch64-linux-gnu-gcc -O3 -c "$(dirname "$lz4_sys")/liblz4/lib/lz4.c" -o $built/lz4.o
rustc --edition 2024 -C opt-level=3 --target $target -C linker=aarch64-linux-gnu-gcc \
    -L dependency=$built/deps -L dependency=target/release/deps \
    --extern batchwire_core=$built/libbatchwire_core.rlib -C link-arg=$built/lz4.o -C link-arg=-lc \
    benches/neon/steps.rs -o $built/steps
python benches/neon/count.py $built/steps \
    "$RECORDINGS"/{SpaceInvaders,Qbert,Enduro,BeamRider}-{84x84,4x84x84,84x84x4}.npy
