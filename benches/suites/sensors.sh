# shellcheck shell=bash
sensors=${BATCHWIRE_REFERENCE_DATA:-}/sensors
if [[ -z ${BATCHWIRE_REFERENCE_DATA:-} || ! -d $sensors ]]; then
    echo "SKIPPED: set BATCHWIRE_REFERENCE_DATA to a folder with sensors/{imu-walk,imu-hand,ecg}.npy"
    exit
fi
need_packages qemu-system-arm binutils-arm-none-eabi
target=thumbv7em-none-eabihf
built=$PWD/tests/firmware/target/$target/release
(
    need_targets $target
    cd tests/firmware || exit
    cargo build --quiet --locked --release --target $target --bin measure --features baseline
    cp "$built/measure" "$built/baseline"
    cargo build --quiet --locked --release --target $target --bin measure
)
bench sensors "$sensors" "$built/measure" "$built/baseline"
