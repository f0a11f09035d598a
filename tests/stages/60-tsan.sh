# shellcheck shell=bash
# The threaded code under ThreadSanitizer, which needs a standard library built with it.
need_rust_source
host=$(rustc --print host-tuple)
export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread
# One test asks for more memory than there is, and expects an error.
export TSAN_OPTIONS='halt_on_error=1 allocator_may_return_null=1'
# These tests spend their time in the std adapter, and hardly any in the core.
cargo test --locked -Zbuild-std --target "$host" --target-dir target/tsan --package batchwire-tsan \
    --config profile.dev.opt-level=1 --config profile.dev.package.batchwire-core.opt-level=0
