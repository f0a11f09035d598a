# shellcheck shell=bash
# The CUDA adapter, over the test double of the driver.
need_packages g++
in_workspace test --test gpu
