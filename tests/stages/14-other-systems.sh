# shellcheck shell=bash
# Each crate that users build, type-checked for macOS and Windows. Nothing is linked or run.
targets=(aarch64-apple-darwin x86_64-pc-windows-msvc)
need_targets "${targets[@]}"
# A dependency of the CLI has assembly, which only those systems' own tools can build.
export {TARGET_CC,AR_x86_64_pc_windows_msvc}="$PWD/tests/setup/no-cc" TARGET_AR=ar PYO3_NO_PYTHON=1
check=(cargo check --quiet --locked "${targets[@]/#/--target=}" --target-dir target)
for target in "${targets[@]}"; do
    # The main example's peer, liblz4, is C.
    check+=(--config "target.$target.lz4.rustc-link-lib=[]")
done

"${check[@]}" --package=batchwire{,-core,-cli,-cuda,-pipeline,-python,-syn} --lib --bins --example=pipeline
"${check[@]}" --manifest-path core/ffi/Cargo.toml
