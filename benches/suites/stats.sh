# shellcheck shell=bash
need_python bench benches/requirements.txt
bench stats
