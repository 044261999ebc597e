# shellcheck shell=bash
# Installs the programs that are missing into the user's cache folder, and puts them on PATH.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/fleetwright"
export PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"

has() {
    command -v "$1" >/dev/null
}

# from_conda PROGRAM FOLDER PACKAGE...
from_conda() {
    export PATH="$PATH:$tools/$2/bin"
    has "$1" || micromamba create --yes --quiet --prefix "$tools/$2" --override-channels --channel conda-forge "${@:3}"
}

# from_pip PROGRAM FOLDER REQUIREMENT
from_pip() {
    if [ ! -x "$tools/$2/bin/$1" ]; then
        python3 -m venv "$tools/$2"
        "$tools/$2/bin/pip" install --quiet "$3"
    fi
    export PATH="$PATH:$tools/$2/bin"
}

install_linters() {
    if ! { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 && ! rustup component add rustfmt clippy; then
        [ -x "$tools/rust-1.95/bin/cargo-clippy" ] ||
            micromamba create --yes --quiet --prefix "$tools/rust-1.95" --override-channels --channel conda-forge rust=1.95
        export PATH="$tools/rust-1.95/bin:$PATH"
    fi
    from_conda helm helm kubernetes-helm
    from_conda actionlint actionlint actionlint
    from_conda shellcheck shellcheck shellcheck
    from_conda cargo-deny cargo-deny cargo-deny=0.19
    from_pip cfn-lint cfn-lint cfn-lint==1.64.0
}

# The end-to-end tests install their own control plane.
install_what_tests_need() {
    from_conda pwsh powershell powershell
    if [ -z "${MOTO_SERVER:-}" ]; then
        from_pip moto_server moto 'moto[server]==5.2.7'
        export MOTO_SERVER="$tools/moto/bin/moto_server"
    fi
    if [ -z "${IAM_SIMULATE_DIR:-}" ]; then
        from_conda node nodejs nodejs
        export IAM_SIMULATE_DIR="$tools/iam-simulate-0.1.173"
        [ -d "$IAM_SIMULATE_DIR/node_modules/@cloud-copilot/iam-simulate" ] ||
            npm install --silent --ignore-scripts --prefix "$IAM_SIMULATE_DIR" @cloud-copilot/iam-simulate@0.1.173
    fi
    export PATH="$PATH:$tools/prometheus/usr/bin"
    # Without apt, the tests that need these stay ignored.
    if has apt-get && ! { has prometheus && has promtool && has chromium; }; then
        from_apt
    fi
}

from_apt() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --quiet) package
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    has chromium || "${apt[@]}" install --yes --no-install-recommends chromium >/dev/null
    # Only unpacked, since installing Prometheus would start a service. Newer releases package promtool apart.
    mkdir -p "$tools/prometheus"
    for package in prometheus promtool; do
        has "$package" ||
            (cd "$tools/prometheus" && apt-get --quiet --quiet download "$package" && dpkg --extract ./*.deb . && rm ./*.deb)
    done
}
