# shellcheck shell=bash
# Source this. It sets $target, and puts Node 22 or later on PATH: from conda-forge, if the machine's is older.
target=$(realpath -m "${CARGO_TARGET_DIR:-$(dirname "${BASH_SOURCE[0]}")/../../target}")
if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
    if [ ! -x "$target/node22/bin/node" ]; then
        command -v micromamba >/dev/null || { echo "This needs Node 22, or micromamba to install it." >&2; exit 2; }
        micromamba create --quiet --yes --prefix "$target/node22" --channel conda-forge nodejs=22.22.3 >&2
    fi
    PATH=$target/node22/bin:$PATH
fi
