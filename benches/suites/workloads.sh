# shellcheck shell=bash
# BATCHWIRE_ARRAYS may list more .npy files, one a line, each as PATH or KIND=PATH.
workloads=${BATCHWIRE_REFERENCE_DATA:-}/workloads
need_recordings
cases=("$RECORDINGS"/{Pong,Breakout,MsPacman,Seaquest}-{84x84,4x84x84,84x84x4}.npy)
if [[ -n ${BATCHWIRE_REFERENCE_DATA:-} && -d $workloads ]]; then
    reference=$(python benches/workloads.py "$workloads" "$CACHE/workloads")
    mapfile -t -O ${#cases[@]} cases <<<"$reference"
else
    echo "SKIPPED but for Atari: set BATCHWIRE_REFERENCE_DATA to a folder with workloads/*.npz"
fi
[[ -z ${BATCHWIRE_ARRAYS:-} ]] || mapfile -t -O ${#cases[@]} cases <<<"$BATCHWIRE_ARRAYS"
bench workloads "${cases[@]}"
