# shellcheck shell=bash
bench memory
