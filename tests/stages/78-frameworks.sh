# shellcheck shell=bash
# The drop-ins for Stable-Baselines3 and TorchRL against those packages, and the DQN example.
source std-adapter/python/build.sh
has_conda || exit 0
need_frameworks
need_package
python=$CACHE/frameworks-env/bin/python
"$python" -c 'import stable_baselines3, torch, torchrl._torchrl'
# The networks are too small to gain from threads.
OMP_NUM_THREADS=1 "$python" -m pytest --quiet std-adapter/python/tests/{frameworks,test_manual.py,test_surface.py}
