# shellcheck shell=bash
# Sourced from the repository's root: installs what the tests need and puts it on PATH.
# A program that is on PATH already is used as it is.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/jetmill-tools
export PATH=$PATH:/usr/sbin:$tools/bin

say() { printf '==> %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" > /dev/null; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# from_debian NEED=PACKAGE..., where NEED is a program's name or a file's absolute path.
from_debian() {
    local pair missing=()
    for pair in "$@"; do
        have "${pair%=*}" || [[ $pair == /* && -e ${pair%=*} ]] || missing+=("${pair#*=}")
    done
    ((${#missing[@]})) || return 0
    have apt-get || die "cannot install ${missing[*]} without apt-get: install them, then run this again"
    say "installing ${missing[*]} from Debian"
    as_root sh -ec 'apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"' sh "${missing[@]}" ||
        die "cannot install ${missing[*]}: run 'apt-get install ${missing[*]}' as root, then run this again"
}

# from_conda_forge PROGRAM PACKAGE=VERSION
from_conda_forge() {
    local prefix=$tools/${2/=/-}
    if [[ ! -x $prefix/bin/$1 ]]; then
        have micromamba || die "cannot install $1 without micromamba: put either on PATH, then run this again"
        say "installing $2 from conda-forge"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$2" ||
            die "cannot install $2 from conda-forge: put $1 on PATH, then run this again"
    fi
    mkdir -p "$tools/bin"
    ln -sf "$prefix/bin/$1" "$tools/bin/$1"
}

# from_requirements FILE DIRECTORY keeps a virtual environment there, and remakes it when the file changes.
from_requirements() {
    local requirements=$1 venv=$2
    if ! cmp -s "$requirements" "$venv/requirements.txt"; then
        from_debian python3=python3
        python3 -c 'import ensurepip' 2> /dev/null || from_debian /nonexistent=python3-venv
        say "installing $requirements in $venv"
        { python3 -m venv --clear "$venv" && "$venv/bin/pip" install --quiet -r "$requirements"; } ||
            die "cannot install $requirements, which needs Python 3.11 or later"
        cp "$requirements" "$venv/requirements.txt"
    fi
}

python_packages() {
    from_requirements scripts/requirements.txt "$tools/python"
    export PATH=$tools/python/bin:$PATH
}

# The model of examples/corpus. Once it is here, nothing that uses it needs the network.
embedding_model() {
    export HF_HOME=$tools/models
    local fetch=("$1" -B -c 'import minilm; minilm.Embed()')
    (cd examples/corpus && { HF_HUB_OFFLINE=1 "${fetch[@]}" 2> /dev/null || "${fetch[@]}"; }) ||
        die "cannot download the model that examples/corpus/minilm.py names"
    export HF_HUB_OFFLINE=1
}

have_docker_engine() { have docker && docker info > /dev/null 2>&1; }

# Leaves the Compose command in JETMILL_TEST_COMPOSE. Compose 1, which Debian still has, is too old.
container_tools() {
    from_debian tini=tini wget=wget
    if docker compose version > /dev/null 2>&1; then
        export JETMILL_TEST_COMPOSE='docker compose'
    elif have docker-compose && [[ $(docker-compose version --short) != 1.* ]]; then
        export JETMILL_TEST_COMPOSE=docker-compose
    else
        from_conda_forge docker-compose docker-compose=5.5.1
        export JETMILL_TEST_COMPOSE=$tools/bin/docker-compose
    fi
}

servers() {
    if ! have nats-server; then
        from_debian nats-server=nats-server
        # The package starts a service without JetStream, on the port that the docs' own server needs.
        [[ ! -d /run/systemd/system ]] || as_root systemctl disable --now nats-server ||
            say "Debian's nats-server service may be holding port 4222"
    fi
    have minio || from_conda_forge minio minio-server=2025.01.20.14.49.07
}

# Only the programs are wanted. The tests start their own, where nothing else can reach them.
cluster_tools() {
    local service installed=()
    for service in sshd=ssh munged=munge slurmctld=slurmctld slurmd=slurmd; do
        have "${service%=*}" || installed+=("${service#*=}")
    done
    from_debian ssh=openssh-client sshd=openssh-server ip=iproute2 systemd-analyze=systemd \
        munged=munge slurmctld=slurmctld slurmd=slurmd sbatch=slurm-client
    if ((${#installed[@]})) && [[ -d /run/systemd/system ]]; then
        as_root systemctl disable --now "${installed[@]}" || say "Debian may have started: ${installed[*]}"
    fi
}

test_tools() {
    have cargo-nextest || from_conda_forge cargo-nextest cargo-nextest=0.9.132
    servers
    from_debian awk=mawk cc=gcc curl=curl git=git openssl=openssl \
        bzip2=bzip2 xz=xz-utils zstd=zstd \
        chromium=chromium /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf=fonts-dejavu-core \
        /usr/share/dictd/gcide.dict.dz=dict-gcide
    python_packages
    embedding_model python
}
