# shellcheck shell=bash
if ! nvidia-smi --list-gpus &>/dev/null; then
    printf 'SKIPPED, as nvidia-smi finds no GPU\n\n'
    exit 0
fi
bundle=$PWD/target/cuda-bundle
cuda-adapter/tests/bundle.sh "$bundle" >&2
LD_LIBRARY_PATH=$bundle${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$bundle/benchmark" "$bundle/recordings"
if python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    PYTHONPATH=$bundle/site python3 "$bundle/train.py" "$bundle/recordings"
else
    echo 'SKIPPED sampling beside PyTorch: python3 has none that can use this GPU'
fi
