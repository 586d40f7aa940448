#!/usr/bin/env bash
# Build, test and benchmark on a GPU machine with no network: bash bench/gpu.sh [headline | STAGE...]
#
# Any stage can run alone; the first to run builds the project. $OUT (default: bench/results/gpu-TIME) gets
# headline.json and details.tar.gz, which are brought up to date after every stage. See docs/kernels.md.
set -uo pipefail
cd "$(dirname "$0")/.."

export PYTHON=${PYTHON:-python} WHEELS=${WHEELS:-build/wheels} SITE=${SITE:-$PWD/build/gpu-site} SKIPPED=77
export PYTHONPATH=$SITE:$SITE-wheels${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
OUT=${OUT:-bench/results/gpu-$(date +%Y%m%d-%H%M%S)}
unset TRITON_INTERPRET

# Each stage must end by this second of the run, so one that is quick leaves its time to the next.
HEADLINE=(build:45 check:90 kernels:260 training:390 beds:430 demo:470)
EVERYTHING=(build check kernels training beds demo tests sanitizer other-kernels all-training all-streaming)
STAGE_SECONDS=${STAGE_SECONDS:-1800} # outside the headline

need_gpu() {
    "$PYTHON" -c "import sys, torch; sys.exit(not torch.cuda.is_available())" || { echo "No CUDA GPU."; exit "$SKIPPED"; }
}

# Run this one where there is a network, and bring $WHEELS along. $GPU_PYTHON is the version on the GPU machine.
stage_wheels() {
    rm -f "$WHEELS"/*.whl
    "$PYTHON" -m pip download --quiet --no-deps --only-binary=:all: --dest "$WHEELS" \
        --python-version "${GPU_PYTHON:-3.12}" --platform="manylinux"{2014,_2_28}"_${GPU_PROCESSOR:-x86_64}" \
        defusedxml platformdirs pyedflib sleepecg tzdata pyyaml requests tqdm certifi idna urllib3
}

stage_build() {
    install() { "$PYTHON" -m pip install --quiet --no-index --no-build-isolation --no-deps --upgrade --target "$@"; }
    install "$SITE" .
    install "$SITE-wheels" "$WHEELS"/*.whl || echo "The wheels are not installed. Only the kernels' stages do without."
    if command -v nvidia-smi; then nvidia-smi; fi
}

stage_check() {
    need_gpu
    "$PYTHON" -m pysleep check
}

benchmark_ops() {
    need_gpu
    # The rest of the stage's time is for timing what has compiled.
    "$PYTHON" -m pytest -q bench/ops -k "$1" --results "$HERE" --compile-seconds $((SECONDS_LEFT - 45))
}

stage_kernels() { benchmark_ops training; }
stage_other-kernels() { benchmark_ops others; }
stage_training() { "$PYTHON" -m bench.training.step --quick --figures "$HERE/figures.json"; }
stage_all-training() { "$PYTHON" -m bench.training.step --figures "$HERE/figures.json"; }
stage_beds() { "$PYTHON" -m bench.inference.live --headline --figures "$HERE/figures.json"; }
stage_all-streaming() { "$PYTHON" -m bench.inference.live --figures "$HERE/figures.json"; }

# The defaults as a user meets them: training, a probe and scoring, on the GPU if there is one.
stage_demo() { "$PYTHON" -m pysleep demo --out "$(mktemp -d)"; }

stage_tests() {
    "$PYTHON" -m pytest -q tests/ops tests/kernels tests/cuda --deselect tests/kernels/test_budgets.py
}

stage_sanitizer() {
    need_gpu
    command -v compute-sanitizer || { echo "compute-sanitizer is not on PATH."; exit "$SKIPPED"; }
    for tool in memcheck racecheck initcheck; do
        # PyTorch's allocator would hide an overrun inside its own blocks.
        PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 "$PYTHON" -c \
            "from pysleep.ops.check import require_correct_kernels; require_correct_kernels('cuda')"
    done
}

stage_tune() {
    need_gpu
    "$PYTHON" -m bench.ops.tune
}

stages=("$@")
if [[ $* == headline ]]; then
    stages=("${HEADLINE[@]}")
else
    ((${#stages[@]})) || stages=("${EVERYTHING[@]}")
    for stage in "${stages[@]}"; do
        declare -F "stage_$stage" >/dev/null && continue
        echo "No stage is called '$stage'. Give headline, or some of: wheels ${EVERYTHING[*]} tune" >&2
        exit 2
    done
    [[ -d $SITE/pysleep || ${stages[0]} == build || ${stages[0]} == wheels ]] || stages=(build "${stages[@]}")
fi

details=$(mktemp -d)
trap 'rm -rf "$details"' EXIT
mkdir -p "$OUT"
status=0
for entry in "${stages[@]}"; do
    stage=${entry%:*} began=$SECONDS
    export HERE=$details/$stage SECONDS_LEFT=$STAGE_SECONDS
    [[ $entry != *:* ]] || SECONDS_LEFT=$((${entry#*:} > SECONDS ? ${entry#*:} - SECONDS : 1))
    mkdir -p "$HERE"
    echo "== $stage"
    # timeout stops the stage's whole process group.
    timeout --kill-after=3 "$SECONDS_LEFT" bash -ec "$(declare -f); stage_$stage" </dev/null 2>&1 | tee "$HERE/log.txt"
    case ${PIPESTATUS[0]} in
        0) verdict=passed ;;
        "$SKIPPED") verdict=skipped ;;
        124 | 137) verdict=TIMEOUT status=1 ;;
        *) verdict=FAILED status=1 ;;
    esac
    printf '%-14s %-8s %4d s\n' "$stage" "$verdict" $((SECONDS - began)) >>"$details/summary.txt"
    "$PYTHON" -m bench.headline "$details" "$OUT"
done
echo "== summary ($OUT)"
cat "$details/summary.txt"
exit $status
