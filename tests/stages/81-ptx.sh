# shellcheck shell=bash
need_python ptx cuda-adapter/kernels/requirements.txt
python cuda-adapter/kernels/ptx.py --check
