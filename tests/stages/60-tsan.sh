# shellcheck shell=bash
# The threaded code under ThreadSanitizer, which needs a standard library built with it.
need_rust_source
host=$(rustc --print host-tuple)
RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread TSAN_OPTIONS='halt_on_error=1 allocator_may_return_null=1' \
    cargo test --locked -Zbuild-std --target "$host" --target-dir target/tsan \
    --package batchwire-tests --test dealloc --test dealloc_stress --test pool --test store
