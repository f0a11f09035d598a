# shellcheck shell=bash
sensors=${BATCHWIRE_REFERENCE_DATA:-}/sensors
if [[ -z ${BATCHWIRE_REFERENCE_DATA:-} || ! -d $sensors ]]; then
    echo "SKIPPED: set BATCHWIRE_REFERENCE_DATA to a folder with sensors/*.npy and workloads/carphone.npz"
    exit
fi
need_packages qemu-system-arm binutils-arm-none-eabi cmake gcc-arm-none-eabi libnewlib-arm-none-eabi make
target=thumbv7em-none-eabihf
built=$(mktemp -d)
trap 'rm -r "$built"' EXIT
python3 -m zipfile -e "$BATCHWIRE_REFERENCE_DATA/workloads/carphone.npz" "$built/video"
(
    need_targets $target
    CARGO_TARGET_DIR=$PWD/target/c/cargo cmake --log-level=WARNING -S tests/c/firmware -B target/c/mps2 -DBOARD=mps2 >&2
    cmake --build target/c/mps2 --target collect without >&2
    cp target/c/mps2/{collect,without} "$built"
    cd tests/firmware || exit
    for variant in baseline rows blocks times datagrams camera clocks numeric; do
        cargo build --quiet --locked --release --target $target --bin measure --features "${variant#rows}"
        cp target/$target/release/measure "$built/$variant"
    done
)
bench sensors "$sensors" "$built"/video/*.npy "$built"
