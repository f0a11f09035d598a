# shellcheck shell=bash
# The threaded code under ThreadSanitizer, which needs a standard library built with it.
need_rust_source
host=$(rustc --print host-tuple)
export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread
# One test asks for more memory than there is, and expects an error.
export TSAN_OPTIONS='halt_on_error=1 allocator_may_return_null=1'
unoptimised
# The tests call little of our libraries, and the hint leaves the rest uncompiled.
cargo test --locked -Zbuild-std --target "$host" --target-dir target/tsan --package batchwire-tsan \
    -Zprofile-hint-mostly-unused --config=profile.dev.package.batchwire{,-core}.hint-mostly-unused=true
