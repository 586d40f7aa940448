#!/usr/bin/env bash
# Build, test and benchmark on a GPU machine with no network: bash bench/gpu.sh [--quick] [STAGE...]
#
# With no stage it runs all but `wheels` and `tune`. Any stage can run alone; the first to run builds the project.
# Logs and results go to $OUT (default: bench/results/gpu-TIME) as they are made. See docs/kernels.md.
set -uo pipefail
cd "$(dirname "$0")/.."

PYTHON=${PYTHON:-python}
OUT=${OUT:-bench/results/gpu-$(date +%Y%m%d-%H%M%S)}
WHEELS=${WHEELS:-build/wheels}
SITE=${SITE:-$PWD/build/gpu-site}
DEFAULT_STAGES=(build check tests demo sanitizer attention-short attention-medium attention-long losses training streaming)
SKIPPED=77
export PYTHONPATH=$SITE${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
unset TRITON_INTERPRET

need_gpu() {
    "$PYTHON" -c "import sys, torch; sys.exit(not torch.cuda.is_available())" || { echo "No CUDA GPU."; exit $SKIPPED; }
}

benchmark() {
    need_gpu
    "$PYTHON" -m pytest -q bench/ops -k "$2" --results "$OUT/$1"
}

# Run this one where there is a network, with the GPU machine's Python version, and bring $WHEELS along.
stage_wheels() {
    "$PYTHON" -m pip wheel --quiet --no-deps --wheel-dir "$WHEELS" \
        defusedxml platformdirs pyedflib sleepecg pyyaml requests tqdm certifi idna urllib3
}

stage_build() {
    shopt -s nullglob
    "$PYTHON" -m pip install --quiet --no-index --no-build-isolation --no-deps --upgrade --target "$SITE" . "$WHEELS"/*.whl
    "$PYTHON" -c "import pysleep.api, pysleep.kernels, sleepecg, torch, triton; print(torch.__version__, triton.__version__)"
    if command -v nvidia-smi; then nvidia-smi; fi
}

stage_check() {
    need_gpu
    "$PYTHON" -m pysleep check
}

stage_tests() {
    "$PYTHON" -m pytest -q tests/ops tests/kernels --deselect tests/kernels/test_budgets.py
}

# The defaults as a user meets them: compiled training, a probe and scoring, all on the GPU.
stage_demo() {
    need_gpu
    "$PYTHON" -m pysleep demo --out "$(mktemp -d)"
}

stage_sanitizer() {
    need_gpu
    command -v compute-sanitizer || { echo "compute-sanitizer is not on PATH."; exit $SKIPPED; }
    for tool in memcheck racecheck initcheck; do
        # PyTorch's allocator would hide an overrun inside its own blocks.
        PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 "$PYTHON" -c \
            "from pysleep.ops.check import require_correct_kernels; require_correct_kernels('cuda')"
    done
}

stage_attention-short() { benchmark attention-short "rotary and short"; }
stage_attention-medium() { benchmark attention-medium "rotary and medium"; }
stage_attention-long() { benchmark attention-long "rotary and long"; }
stage_losses() { benchmark losses "not rotary and cuda"; }
stage_training() { "$PYTHON" -m bench.training.step "${quick[@]}"; }
stage_streaming() { "$PYTHON" -m bench.inference.live "${quick[@]}"; }

stage_tune() {
    need_gpu
    "$PYTHON" -m bench.ops.tune
}

quick=()
stages=()
for argument in "$@"; do
    if [[ $argument == --quick ]]; then
        quick=(--quick)
    elif declare -F "stage_$argument" >/dev/null; then
        stages+=("$argument")
    else
        echo "No stage is called '$argument'. Choose from: wheels ${DEFAULT_STAGES[*]} tune" >&2
        exit 2
    fi
done
((${#stages[@]})) || stages=("${DEFAULT_STAGES[@]}")
[[ -d $SITE/pysleep || ${stages[0]} == build || ${stages[0]} == wheels ]] || stages=(build "${stages[@]}")

mkdir -p "$OUT"
status=0
for stage in "${stages[@]}"; do
    echo "== $stage"
    SECONDS=0
    (set -e; "stage_$stage") 2>&1 | tee "$OUT/$stage.log"
    case ${PIPESTATUS[0]} in
        0) verdict=passed ;;
        "$SKIPPED") verdict=skipped ;;
        *) verdict=FAILED status=1 ;;
    esac
    printf '%-17s %-8s %4d s\n' "$stage" "$verdict" "$SECONDS" >>"$OUT/summary.txt"
    [[ $stage == build && $verdict == FAILED ]] && break
done
echo "== summary ($OUT)"
cat "$OUT/summary.txt"
exit $status
